"""HTML as Markdown. It is slow work, and belongs in a thread.

The converter is native code, which can neither be interrupted nor survive running out of memory,
and a small page can make it use gigabytes: an HTML5 parser copies an unclosed `<b>` or `<a>` into
every later paragraph. So libxml2, which copies nothing, closes all tags first, and the converter
gets only a tree whose cost has been added up.
"""

import re
from itertools import islice
from typing import Any

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
from lxml import etree

from portvakt_policies.errors import FailedError
from portvakt_tools.web.readable import without_controls

MAX_TAGS = 300_000
MAX_ATTRIBUTES = 500
MAX_DEPTH = 1000
_STEP = 16_384
_MAX_COST = 150_000_000  # Roughly bytes.
_COST_OF_COPY = 300
_COST_OF_INDENT = 30
# WHATWG HTML, "the list of active formatting elements".
_COPIED = re.compile("a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u")
_INDENTED = ("blockquote", "li", "dd")
# Never shown, and their content is not markup, so two parsers could disagree on where they end.
_UNSHOWN = ("script", "style", "iframe", "noembed", "noframes")
_DOCUMENT_END = re.compile(r"</(body|html)\s*>", re.IGNORECASE)
_INCOMPLETE = "Parts were too large or too deeply nested to convert, and are missing."


def markdown_of(html: str, url: str | None = None) -> tuple[str, list[str]]:
    """What a reader would see, and notes on what that leaves out."""
    root, whole = _tree(html)
    if root is None:
        return "", []
    notes = []
    if _cost(root, url) > _MAX_COST:
        text = " ".join(root.itertext())
        notes.append("The HTML is too intricate for Markdown: this is all its text, hidden or not.")
    else:
        tidy = etree.tostring(root, method="html", encoding="unicode")
        text, converted = _convert(tidy, url, everything=False)
        whole = whole and converted
        if (left_out := len(_convert(tidy, url, everything=True)[0]) - len(text)) > 0:
            notes.append(f"About {left_out} characters of hidden text or navigation were left out.")
        if (title := " ".join(root.findtext("head/title", "").split())) not in text:
            text = f"Title: {title}\n\n{text}"
    return without_controls(text).strip(), notes if whole else [*notes, _INCOMPLETE]


class _Survey:
    """A first pass that builds nothing, for attributes and depth, which take quadratic time."""

    depth = 0
    too_deep = False

    def within_limits(self, data: bytes) -> bytes:
        parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, target=self)
        for start in range(0, len(data), _STEP):
            parser.feed(data[start : start + _STEP])
            if self.too_deep:
                return data[: start + _STEP].decode(errors="ignore").encode()
        if data:
            parser.close()
        return data

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        self.too_deep |= self.depth > MAX_DEPTH
        if len(attributes) > MAX_ATTRIBUTES:
            raise _unconvertible(f"a tag has more than {MAX_ATTRIBUTES} attributes")

    def end(self, tag: str) -> None:
        self.depth -= 1

    def close(self) -> None:
        return


def _unconvertible(detail: str) -> FailedError:
    return FailedError(
        "The HTML could not be converted. For a web page, call again with raw=true.",
        quoted=detail[:300],
    )


def _tree(html: str) -> tuple[Any, bool]:
    """The root, if there is one, and whether it holds the whole page."""
    excess = next(islice(re.finditer("<", html), MAX_TAGS, None), None)
    # Browsers show what follows the end of the document, while libxml2 sets it aside.
    html = _DOCUMENT_END.sub("", html[: excess.start()] if excess else html)
    survey = _Survey()
    data = survey.within_limits(html.encode())
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    root = etree.fromstring(data, parser)
    if root is not None:
        etree.strip_elements(root, *_UNSHOWN, with_tail=False)
        for element in root.iter("noscript", "xmp", "plaintext"):
            element.tag = "template" if element.tag == "noscript" else "pre"
    return root, not (excess or survey.too_deep or parser.error_log.filter_from_fatals())


def _cost(root: Any, url: str | None) -> int:
    """An upper estimate of what copied tags, indented lines and completed links add."""
    link = len(url or "") + sum(len(base.get("href", "")) for base in root.iter("base"))
    total = 0
    around = [(0, 0)]
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if event == "end":
            around.pop()
            total += around[-1][1] * (element.tail or "").count("\n")
            continue
        copies, indents = around[-1]
        attributes = element.keys()
        total += copies + indents + link * sum(n in ("href", "src", "cite") for n in attributes)
        if _COPIED.fullmatch(element.tag):
            copies += _COST_OF_COPY + sum(50 + len(n) + len(v) for n, v in element.items())
        elif element.tag in _INDENTED:
            indents += _COST_OF_INDENT
        total += indents * (element.text or "").count("\n")
        around.append((copies, indents))
    return total


def _convert(html: str, url: str | None, *, everything: bool) -> tuple[str, bool]:
    options = ConversionOptions(
        base_url=url,
        compact_tables=True,
        extract_metadata=False,
        hidden_content="all" if everything else "drop",
        inline_data_media="alt_text_only",
        # Some frameworks wrap the whole page in a form.
        preprocessing=PreprocessingOptions(remove_navigation=not everything, remove_forms=False),
    )
    try:
        result = convert(html, options)
    except Exception as error:  # The native code's errors have no common class.
        raise _unconvertible(str(error)) from None
    too_deep = any("depth" in str(warning.kind).lower() for warning in result.warnings)
    return result.content or "", not too_deep
