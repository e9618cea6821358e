"""Values that are secret because of the name that they stand under.

The hard part is telling `password = hunter2` in a settings file from `password = entered` in a
program. The file's name is no help, since a move would then unmask it.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from portvakt.scanning.patterns import capped, compiled

_PASSWORD = r"pass(?:word|wd|phrase|ord|code)?|pwd|_pw|l(?:o|ö|Ö)senord"
_KEY = (
    r"(?:api|access|account|app|auth|client|encryption|license|master|private|secret|shared"
    r"|signing|subscription)[_ -]?key(?:_base|-data)?|api-?n(?:ø|o)kkel|api-?nyckel"
)
_WORD = rf"(?:(?i:{_PASSWORD}|{_KEY}|secret|token|credentials?|_auth)|_KEY)"
_STAGE = r"(?i:[_-]?(?:[0-9]|prod|production|live|dev|test|staging|old|new|value))?"
_QUOTE = r"""\\?["'`]"""
_LINK = "|".join(
    (
        r": ?(?:str|string|String|&str|Final) ?= ?",
        r":[ \t]*[|>]-?\r?\n[ \t]+",  # A YAML block.
        rf"(?:{_QUOTE}\]?|\*\*)?[ \t]*(?::=|=>|\?=|=|:(?:\*\*)?)[ \t]*",
        r"""["']?,?\s+["']?value["']?[:=] ?""",  # Name and value as two fields.
        r">",
        r" (?:is|er|är):? ",
    )
)
ASSIGNMENT = (
    rf"({_WORD}{_STAGE})({_LINK})[^\s=>]"
    rf"""|((?:PASSWORD|SECRET|TOKEN|_KEY))(["'], ?)["']"""  # define("DB_PASSWORD", "...")
    r"|(--(?:password|token|api-key|secret)|login \S+\s+password|ENV \w*(?:PASSWORD|TOKEN))( +)\S"
)

_NAME_START = re.compile(rb"[\w.-]*")
_QUOTED = {
    b'"': rb'(?:[^"\\\r\n]|\\.)*+',
    b"'": rb"(?:[^'\\\r\n]|\\.|'')*+",
    b"`": rb"[^`\r\n]*+",
    b'\\"': rb'(?:[^"\\\r\n]|\\[^"\r\n])*+',
    b'"""': rb'(?:(?!""")[^\r\n])*+',
}
_OPENING = re.compile(rb'''[bru]?("""|\\"|["'`])''')
_TO_LINE_END = re.compile(rb"\S+(?:[ \t]+(?![#\\]|&&|\w+=)\S+)*+")
_TO_SPACE = re.compile(rb"\S+")
_TO_DELIMITER = re.compile(rb"""[^\s"'`&;,<\\)]*""")
_BLOCK = re.compile(rb":[ \t]*[|>]-?\r?\n([ \t]+)")
_BLOCK_LINE = re.compile(rb"\S[^\r\n]*+")
_NUMBER = re.compile(rb"-?\d[\d.]*+")
# What follows a member of an object. After a bare name, a comma may be part of the password.
_MEMBER_END = re.compile(rb"[ \t]*[,}]")
_BARE_MEMBER_END = re.compile(rb"(?:,|[ \t]*\}[,;)]*)(?:\s|\Z)")
# Several words, but not the sentence that documents a parameter.
_PHRASE = re.compile(
    rb"(?i)(?:(?!(?:an?|the|to|for|of|if|is|or|in|and|with|not?|new|await|optional|str)\b)"
    rb"[\w!-]{1,30}(?: |(?=[\r\n]|\Z))){2,8}(?=[\r\n]|\Z)"
)
_LINE_START = re.compile(rb"(?:^|\n)(?:\xef\xbb\xbf)?([ \t]*)(?:[#+>-] ?|export |set |ENV )?\Z")
_LINE_END = re.compile(rb"[ \t]*(?:[\r\n]|\Z)|[ \t]+[#;]")

# Below an INI file's heading, as in git's and Samba's settings, an indented line is no program.
_IN_SECTION = re.compile(rb"(?m)^\[[^\[\]\n]++\]\r?\n(?:[ \t]++[\w .-]++=.*+\n)*+[\w \t.-]++= ?\Z")

_NOT_SECRET_NAME = re.compile(
    r"(?:page|next|prev|continuation|cursor|sync|idempotency|public|publishable|cache|primary"
    r"|request|change|progress|foreign|sort|partition|gpg)"
    r"[_-]?(?:token|key)$|(?:by|com|sur|first|second|multi)_?pass$"
)
_STAND_IN = re.compile(
    r"(?i)\$\{.*|\$\(.*|\$(?-i:[A-Z_][A-Z_0-9]*|[a-z_]+)|\{\{.*|#?\{[\w.\[\]!]*\}"
    r"|<.*>|%\(?\w+[%)]s?"
    r"|[\W_]*|x+|.*(?:\.\.\.|…|\*\*\*|xxxx).*|(?:your|insert|enter|replace)[ _-].*|\[\w+\]"
    r"|true|false|null|none|nil|undefined|yes|no|on|off|required|optional|string|redacted"
    r"|[~^<>=v ]*\d+\.[\dx]+\.[\dx]+(?:[ +-].*)?|[~^][\d.]+|(?:workspace|npm|file|env):.*"
    r"|(?:~|\.\.?)/.*|(?-i:/[a-z]+(?:/[\w.-]*)+)|https?://.*"
)
_TYPE = re.compile(
    r"str|bytes|bool|boolean|int|number|any|object|text|unknown|never|Any|Buffer|Bytes|Text"
    r"|[A-Za-z]*(?:Str|String|Type|Field|Token|Secret|Password|Key|Credentials?)"
)
_CODE = re.compile(
    r"[!*&@(\[{-]*(?:[A-Za-z_$][\w$]*(?:(?:\??\.|->|::)[A-Za-z_$]\w*)*)?[(\[{<].*"
    r"|[A-Za-z_$][\w$]*(?:(?:[?!]?\.|->|::)[A-Za-z_$#][A-Za-z_]*\d{0,2})+\W*"
    r"|[*&!]?_*[A-Za-z]+(?:_[A-Za-z]+\d{0,2})*_*[,;:.)}\]]+|[*&!:]\w+|.*[,;]|0x\w+"
)
_WORDS = re.compile(
    r"[\W_]*(?:(?:[a-z]{2,}+|[A-Z][a-z]++|[A-Z]{2,}+)\d{0,2}(?:[\W_]+|$|(?=[A-Z])))+"
)
_LABEL = re.compile(r"(?i)pass(?:word|ord|phrase|wort)|l[oö]senord|secret|token|key")
_MOST_QUOTED = 16_384
_JUDGED = 300
"""Bytes of a value that decide whether it is secret. This keeps hostile lines linear."""


@lru_cache(maxsize=1024)
def rule_for(name: str) -> str | None:
    """The rule that masks values under this name, if any."""
    lower = name.lower()
    if _NOT_SECRET_NAME.search(lower) or not compiled(rf"{_WORD}{_STAGE}$").search(_bytes(name)):
        return None
    if compiled(rf"(?:{_PASSWORD}){_STAGE}$").search(_bytes(lower)):
        return "password"
    if re.search(r"(?:api|access|auth|bot|private|refresh)[_-]?(?:key|token)", lower):
        return "api-key"
    return "secret" if "secret" in lower else "token"


def _bytes(name: str) -> bytes:
    return name.encode(errors="replace")


def is_secret(rule: str, name: str, value: str) -> bool:
    """Whether a string under a secret's name is one, and not a label, template or version."""
    value = value[:_JUDGED]
    if len(value) < 3 or _STAND_IN.fullmatch(value):
        return False
    if rule == "token":  # Parsers and language models have tokens too.
        return len(value) >= 8 and " " not in value and _is_random(value)
    if rule == "api-key":
        is_name = value.lower().replace("-", "_").removeprefix("x_") in name.lower()
        return len(value) >= 8 and not (is_name or re.search(r"\s|^[A-Z]+(?:_[A-Z]+)+$", value))
    if name.lower() == "pass" and (" " in value or not value.isascii()):  # The opposite of fail.
        return False
    is_label = _LABEL.search(value) and not re.search(r"\d", value)
    return not (is_label and re.search(r"\s|^[A-Z][a-zö]+:?$|^[A-Z_]+$|^password$", value))


def is_secret_number(name: str, digits: str) -> bool:
    """A PIN is one. A count of tests that pass, or a word's number in a vocabulary, is not."""
    rule = rule_for(name[-100:])
    if rule is None or len(digits) < 4 or name.lower() == "pass":
        return False
    return is_secret(rule, name, digits)


def _is_random(value: str) -> bool:
    return bool(re.search(r"\d{3}", value)) or (
        value.isascii() and not _WORDS.fullmatch(value) and bool(re.search(r"\w{6}|\d", value))
    )


def assigned(data: bytes) -> Iterator[tuple[str, int, int]]:
    """The rule, start and end of each secret value."""
    done = 0
    for found in capped(compiled(ASSIGNMENT).finditer(data)):
        if found.start() < done:
            continue
        group = next(group for group in (1, 3, 5) if found.start(group) >= 0)
        word, (link, start) = found.start(group), found.span(group + 1)
        before = data[max(0, word - 100) : word]
        prefix = _end(_NAME_START, before[::-1], 0)
        name = data[word - prefix : link].decode(errors="replace")
        rule = rule_for(name)
        if rule is None:
            continue
        if block := _BLOCK.fullmatch(data, link, start):
            spans = _block_lines(data, start, rule, name, block[1])
        else:
            line = _LINE_START.search(before, 0, len(before) - prefix)
            span = _value(data, start, rule, name, data[link:start], line)
            spans = [span] if span else []
        for first, done in spans:
            yield rule, first, done


def _block_lines(
    data: bytes, start: int, rule: str, name: str, indent: bytes
) -> list[tuple[int, int]]:
    """A YAML block goes on for as long as its lines are indented like the first."""
    first = data[start : _end(_BLOCK_LINE, data, start, _JUDGED)].decode(errors="replace")
    if not is_secret(rule, name, first):
        return []
    extent = re.compile(rb"[^\r\n]*+(?:[\r\n]++%b[^\r\n]*+)*+" % indent)
    return [line.span() for line in _BLOCK_LINE.finditer(data, start, _end(extent, data, start))]


def _end(pattern: re.Pattern[bytes], data: bytes, start: int, most: int | None = None) -> int:
    found = pattern.match(data, start, start + most if most else len(data))
    return found.end() if found else start


def _value(
    data: bytes, start: int, rule: str, name: str, link: bytes, line: re.Match[bytes] | None
) -> tuple[int, int] | None:
    if b":" in link and (number := _NUMBER.match(data, start)):
        ending = _BARE_MEMBER_END if link.startswith(b":") else _MEMBER_END
        if ending.match(data, number.end()):
            return number.span() if is_secret_number(name, number[0].decode()) else None
    # NAME=value on a line of its own is a setting, whatever the value looks like.
    is_variable = bool(line) and link == b"=" and name.isupper()
    is_phrase = line and rule == "password" and link.strip() == b":" and _PHRASE.match(data, start)
    opening = _OPENING.match(data, start)
    if opening:
        start, extent = opening.end(), re.compile(_QUOTED[opening[1]])
        if (is_variable or opening[1] == b'"""') and (end := _closing(data, opening, extent)):
            first = data[start:end].lstrip()[:_JUDGED].splitlines() or [b""]
            if is_secret(rule, name, first[0].decode(errors="replace")):
                return start, end
    elif link == b">":
        extent = re.compile(rb"[^<\r\n]*+(?=</)")
    elif is_variable or is_phrase:
        extent = _TO_LINE_END
    else:
        extent = _TO_SPACE if line else _TO_DELIMITER
    end = _end(extent, data, start, _JUDGED)
    value = data[start:end].decode(errors="replace")
    if is_variable and not name.endswith("_KEY"):
        secret = len(value) >= 3 and not _STAND_IN.fullmatch(value) and not value.endswith(",")
        secret = secret and not re.fullmatch(r"[\w.]+[(\[].*[)\]]", value)
    elif not is_secret(rule, name, value):
        secret = False
    elif link.strip(b": ") in (b"is", b"er", "är".encode()):
        secret = bool(re.search(r"\d", value)) and len(value) >= 6
    elif opening:
        # In `"password=" + entered + "&"` the quote closes a string.
        secret = not re.match(r"[\s,;)\]}]|[+.] ?[$\w]+ ?[+.]", value)
    elif is_variable or link == b">":
        secret = True
    else:
        alone = line if _LINE_END.match(data, end) else None
        if alone and alone[1] and _IN_SECTION.search(data, max(start - 500, 0), start):
            secret = len(value) >= 4
        else:
            secret = _is_literal(value, name, link, alone, data[end : end + 1])
    return (start, _end(extent, data, start)) if secret else None


def _closing(data: bytes, opening: re.Match[bytes], one_line: re.Pattern[bytes]) -> int:
    """Where a quoted value that runs over several lines ends, or 0 for any other value."""
    start, quote = opening.end(), opening[1]
    end = _end(one_line, data, start, _JUDGED)
    if not data.startswith((b"\r", b"\n"), end):
        return 0
    end = data.find(quote, end, start + _MOST_QUOTED)
    return end if end >= 0 and _LINE_END.match(data, end + len(quote)) else 0


def _is_literal(
    value: str, name: str, link: bytes, alone: re.Match[bytes] | None, after: bytes
) -> bool:
    """Whether a value without quotes is data, and not code or the first word of a sentence."""
    if len(value) < 4 or (link == b":" and not alone):
        return False
    if _CODE.fullmatch(value):
        # Summer.Rain24 could be an attribute and Tr0ub(4dor the start of a call, but hardly are.
        is_chosen = re.fullmatch(r"(?!self|this)(?=.*\d).*[\w!#%&*?@]", value)
        return bool(alone and is_chosen and not _LABEL.search(value))
    if re.search(r"\d", value) or re.search(r"\w[!@#$%^&*]", value):
        is_name = re.fullmatch(r"[A-Za-z_]+\d{1,2}", value) and _LABEL.search(value)
        return bool(alone) or not (is_name or after in (b",", b")"))
    if _TYPE.fullmatch(value) or value.lower().strip("_") in name.lower():
        return False
    if alone is None:
        return link == b"=" and after == b";" and name[0].isupper()  # A connection string.
    if _LABEL.search(value) and re.fullmatch(r"[a-z]+(?:[A-Z][a-z]+)+|[A-Z]+_[A-Z_]+", value):
        return False
    # Programs indent their assignments, and settings files mostly do not.
    return b":" in link or (not alone[1] and "_" not in value and not name.startswith("self."))
