"""The same edits as in `jsonc`, for TOML."""

import tomllib
from collections.abc import Sequence
from typing import Any

import tomlkit
from tomlkit.items import Comment, InlineTable, Table, Whitespace

from portvakt.hosts.jsonc import Keys


class TomlDocument:
    is_strict = True

    def __init__(self, text: str) -> None:
        """Raises ValueError, with the line, for text that is not TOML."""
        tomllib.loads(text)
        self._document = tomlkit.parse(text)

    @property
    def text(self) -> str:
        return self._document.as_string()

    def read(self) -> Any:
        return tomllib.loads(self.text)

    def set(self, keys: Keys, value: Any) -> None:
        parent = self._at(keys[:-1])
        if isinstance(value, dict) and len(keys) <= 2 and not isinstance(parent, InlineTable):
            # At the very end, where it comes between no comment and what that is about.
            for key in reversed(keys):
                value = {key: value}
            text = self.text.removesuffix("\n") + "\n\n" if self.text else ""
            self._document = tomlkit.parse(text + tomlkit.dumps(value))
            return
        if isinstance(value, dict):
            inline = tomlkit.inline_table()
            inline.update(value)
            value = inline
        parent[keys[-1]] = value

    def delete(self, keys: Keys) -> None:
        parent = self._at(keys[:-1])
        comments = _closing_comments(parent[keys[-1]])
        before = self.text
        del parent[keys[-1]]
        if comments:
            # tomlkit files a comment above one table under the table before it, so it went too.
            text = self.text
            following = before[before.rindex(comments) + len(comments) :].partition("\n")[0]
            at = text.find(f"{following}\n") if following else -1
            at = len(text) if at < 0 else at
            self._document = tomlkit.parse(text[:at] + comments + text[at:])
        elif not before.endswith("\n\n") and self.text.endswith("\n\n"):
            self._document = tomlkit.parse(self.text.rstrip("\n") + "\n")

    def prepend(self, keys: Keys, items: Sequence[Any]) -> None:
        for item in reversed(items):
            self._at(keys).insert(0, item)

    def drop_first(self, keys: Keys, count: int) -> None:
        for _ in range(count):
            del self._at(keys)[0]

    def _at(self, keys: Keys) -> Any:
        found: Any = self._document
        for key in keys:
            found = found[key]
        return found


def _closing_comments(item: object) -> str:
    """The comments after a table's last key, which are about whatever comes next."""
    if not isinstance(item, Table):
        return ""
    closing = ""
    for _, part in reversed(item.value.body):
        if not isinstance(part, Comment | Whitespace):
            closing = closing if closing.strip() else _closing_comments(part)
            break
        closing = part.as_string() + closing
    return closing.lstrip()
