"""What a wrapped call will do, as far as its label and arguments tell."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from portvakt.wrapping import Target
from portvakt_policies.errors import DeniedError
from portvakt_policies.gate.links import links
from portvakt_policies.sections.labels import Label
from portvakt_policies.vocabulary import Effect, Facts, Json, Question
from portvakt_tools.labels import facts_of

_LONGEST_PATH = 4096
_ADDRESS_WORDS = frozenset(
    {"url", "uri", "href", "link", "endpoint", "host", "hostname", "domain", "website", "webhook"}
)
_PATH_WORDS = frozenset({"path", "file", "filename", "directory", "dir", "folder", "pattern"})
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_IGNORED_BY_PARSERS = re.compile(r"^[\x00-\x20<\"']+|[\t\r\n]")
_NETWORK_SCHEME = (
    r"(?:[a-z-]+[:+])?(?:https?|wss?|s?ftps?|ssh|git|gopher|smb|ldaps?|telnet|s3|gs|tcp"
    r"|postgres(?:ql)?|mysql|rediss?|mongodb|amqps?)(?:\+[a-z]+)?:\S"
)
_ADDRESS = re.compile(
    rf"{_NETWORK_SCHEME}|\\\\\w"
    r"|(?:[a-z][a-z0-9+.-]*:)?[/\\]{2}(?:[^/\\\s]*[.:\[@]|localhost|\d{8}|0x)"
    r"|[\w.-]+@[\w.-]+:\S|www\.\w|(?:localhost|\d{1,3}(?:\.\d{1,3}){3})[:/]",
    re.IGNORECASE,
)
_HOST_AND_MORE = re.compile(r"[\w-]{1,63}(?:\.[\w-]{1,63}){1,20}(?::\d|[/?#])\S*")
_FILE_ADDRESS = re.compile(r"file:(?://(?:localhost)?)?(?=/)(?:/(?=[a-z]:))?", re.IGNORECASE)
_RELATIVE = Question("relative-path", "A path is relative, and could mean several places.")
_ONLY_READS = Facts(Effect.READ)


class Surveyor:
    """Finds the facts of one upstream's calls."""

    def __init__(self, target: Target, protected: Sequence[Path]) -> None:
        self._is_local = not target.settings.url
        # Servers resolve a relative path against their working folder, or one they were given.
        given = (
            os.path.join(target.folder, os.path.expanduser(word.rpartition("=")[2]))
            for word in target.settings.command[1:]
            if word
        )
        folders = [*filter(os.path.isdir, given), target.folder]
        self._bases = tuple(dict.fromkeys(map(os.path.realpath, folders)))
        own = {_folded(it) for path in protected for it in (str(path), os.path.realpath(path))}
        home = _folded(os.path.expanduser("~"))
        own |= {
            short + path.removeprefix(home)
            for path in own
            if path.startswith(home + "/")
            for short in ("~", "$home", "${home}")
        }
        self._own = tuple(own)

    def facts(self, label: Label, arguments: Json, address_names: frozenset[str]) -> Facts:
        strings = list(_strings(arguments, ""))
        addresses = []
        for name, value in strings:
            if name in label.text:
                continue
            self._refuse_own(value)
            if label.effect in (Effect.READ, Effect.FETCH) and not _is_labelled(label, name):
                addresses += [value] if _is_address(name, value, address_names) else []
        if addresses:
            facts = facts_of(label.model_copy(update={"effect": Effect.FETCH}), arguments)
            text = "\n".join(line for line in facts.text.split("\n") if line not in addresses)
            facts = replace(facts, urls=(*facts.urls, *addresses), text=text)
        elif label.effect is Effect.READ and not (label.urls or label.paths or label.bound):
            return _ONLY_READS
        else:
            facts = facts_of(label, arguments)
        if not facts.paths or not self._is_local:
            return facts
        meanings = [self._meanings(path) for path in facts.paths]
        if facts.effect is not Effect.READ and any(len(each) > 1 for each in meanings):
            facts = replace(facts, concerns=(*facts.concerns, _RELATIVE))
        return replace(facts, paths=tuple(path for each in meanings for path in each))

    def _meanings(self, written: str) -> list[str]:
        if address := _FILE_ADDRESS.match(written):
            written = unquote(written[address.end() :]).replace("\0", "")
        path = os.path.expanduser(written)
        places = [path] if os.path.isabs(path) else [os.path.join(it, path) for it in self._bases]
        if ".." not in path and not os.path.isabs(path):
            # Most text is no path at all, and the bases are real already.
            first = re.split(r"[/\\]", path, maxsplit=1)[0]
            if not any(os.path.lexists(os.path.join(it, first)) for it in self._bases):
                return [os.path.normpath(place) for place in places]
        if ".." in path:
            # Some servers drop `..` before they follow links, and some after.
            places += [os.path.normpath(place) for place in places]
        return list(dict.fromkeys(map(os.path.realpath, places)))

    def _refuse_own(self, value: str) -> None:
        spellings = [value]
        if self._is_local and len(value) <= _LONGEST_PATH and "\n" not in value:
            spellings += self._meanings(value.strip().strip("\"'"))
        text = _folded("\n".join(spellings))
        for path in self._own:
            if path in text and re.search(re.escape(path) + r"(?![\w.-])", text):
                raise DeniedError(
                    "That is Portvakt's own state or policy, which no tool may reach. "
                    "Do not look for a way round it; tell the user.",
                    rule="protected",
                )


def _folded(path: str) -> str:
    return path.replace("\\", "/").casefold()


def _strings(value: object, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        if value:
            yield name, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _strings(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, name)


def _is_labelled(label: Label, name: str) -> bool:
    return name in label.urls or name in label.paths or name in label.unsent or name in label.bound


def is_on_the_network(uri: str) -> bool:
    return bool(re.match(_NETWORK_SCHEME, _IGNORED_BY_PARSERS.sub("", uri), re.IGNORECASE))


def _is_address(name: str, value: str, address_names: frozenset[str]) -> bool:
    start = _IGNORED_BY_PARSERS.sub("", value[:_LONGEST_PATH])
    if _ADDRESS.match(start):
        return True
    if re.match(r"[a-z][a-z0-9+.-]*://|data:", start, re.IGNORECASE):
        return False  # The server's own scheme, or a local file.
    last = name.rpartition(".")[2]
    words = {word.lower().removesuffix("s") for word in _WORD.findall(last)[-1:]}
    if last in address_names or words & _ADDRESS_WORDS:
        return True
    return bool(not words & _PATH_WORDS and _HOST_AND_MORE.fullmatch(start) and links(start))


def address_arguments(schema: object) -> Iterator[str]:
    """The names that a schema declares to be addresses, at any depth."""
    if not isinstance(schema, dict):
        return
    yield from address_arguments(schema.get("items"))
    for name, part in (schema.get("properties") or {}).items():
        each = part.get("items", part) if isinstance(part, dict) else None
        if isinstance(each, dict) and each.get("format") in ("uri", "url", "iri", "hostname"):
            yield name
        yield from address_arguments(part)
