"""A host's configuration file: read as people save it, and changed as little as can be."""

import codecs
import copy
import difflib
import itertools
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from portvakt.home import owner_only
from portvakt.hosts.jsonc import JsonDocument, Keys
from portvakt.hosts.known import Host
from portvakt.hosts.toml import TomlDocument
from portvakt_policies.errors import SetupError
from portvakt_policies.text import decode
from portvakt_policies.vocabulary import Json

MAX_BYTES = 64 << 20
_BACKUP = ".portvakt-backup"
_TABLES_OF_SERVERS = ("mcpservers", "servers", "mcp_servers")


class ConfigFile:
    """Change `content`, then ask for the `diff` or `save` it."""

    def __init__(self, host: Host, path: Path) -> None:
        self.host, self.path = host, path
        # A dotfile is often a link into a repository, and has to stay one.
        self._real = Path(os.path.realpath(path))
        self._data = self._read()
        text = self._decode()
        self._crlf = 0 < text.count("\r\n") == text.count("\n")
        self._text = text.replace("\r\n", "\n") if self._crlf else text
        try:
            document = self._document()
            self._original, self._is_strict = document.read(), document.is_strict
            self.content: Json = copy.deepcopy(self._original)
        except (ValueError, RecursionError) as error:
            raise SetupError(
                f"{path} cannot be parsed: {error}. Correct it and try again; nothing was changed."
            ) from None
        if not isinstance(self.content, dict) or not isinstance(self.servers, dict):
            raise SetupError(
                f'{path}: {host.key} is not a table of servers. Write it as "{host.key}": {{}}, '
                "inside one outer { }. Nothing was changed."
            )

    @property
    def exists(self) -> bool:
        return self._data is not None

    @property
    def servers(self) -> Json:
        found: Json | None = self.content.get(self.host.key)
        return {} if found is None else found

    def entries(self) -> Iterator[tuple[Json, str, str | None]]:
        """Each server's table and name, and the project that it is local to, if any."""
        tables: dict[str | None, Any] = {None: self.servers}
        if isinstance(projects := self.content.get("projects"), dict):
            tables |= {k: v.get(self.host.key) for k, v in projects.items() if isinstance(v, dict)}
        for project, table in tables.items():
            for name, entry in list(table.items()) if isinstance(table, dict) else ():
                if isinstance(entry, dict):
                    yield table, name, project

    @property
    def needs_recoding(self) -> bool:
        """Whether it has a BOM, or is UTF-16, which most hosts take for a damaged file."""
        data = self._data or b""
        with_bom = data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return with_bom and not (self.host.reads_bom and data.startswith(codecs.BOM_UTF8))

    def oddities(self) -> Iterator[str]:
        """What the host would stumble on, and only the file's owner should change."""
        if not self._is_strict and not self.host.reads_comments:
            yield (
                f"{self.path} has comments or trailing commas, which {self.host.title} may refuse. "
                "Remove them if no server shows up."
            )
        for key, table in self.content.items():
            if key.lower() in _TABLES_OF_SERVERS and key != self.host.key and table:
                yield (
                    f'{self.host.title} ignores "{key}" in {self.path}. '
                    f'Move those servers under "{self.host.key}".'
                )

    @property
    def is_changed(self) -> bool:
        return self.content != self._original or (self.needs_recoding and bool(self.servers))

    def diff(self) -> str:
        lines = self._text.splitlines(), self._edited().splitlines()
        return "\n".join(difflib.unified_diff(*lines, str(self.path), str(self.path), lineterm=""))

    def first_backup(self) -> "ConfigFile | None":
        with suppress(SetupError):
            found = ConfigFile(self.host, self.path.with_name(self.path.name + _BACKUP))
            return found if found.exists else None
        return None

    def save(self) -> Path | None:
        """Replace the file in one step, as UTF-8 with no BOM. Returns its backup."""
        text = self._edited()
        data = (text.replace("\n", "\r\n") if self._crlf else text).encode(
            errors="backslashreplace"
        )
        draft = self._real.with_name(f".{self._real.name}.{os.urandom(4).hex()}")
        try:
            status = self._real.stat() if self.exists else None
            # A rename would go through all the same, against the owner's wish.
            if status and not (status.st_mode & stat.S_IWUSR and os.access(self._real, os.W_OK)):
                raise self._unwritable("it is read-only")
            self._real.parent.mkdir(parents=True, exist_ok=True)
            _write_new(draft, data)
            if status:
                shutil.copymode(self._real, draft)
                if hasattr(os, "chown"):
                    with suppress(PermissionError):
                        os.chown(draft, status.st_uid, status.st_gid)
            backup = self._back_up()
            if self._read() != self._data:
                raise SetupError(f"{self.path} has just changed. Quit the host, and try again.")
            os.replace(draft, self._real)
        except OSError as error:
            raise self._unwritable(error.strerror) from None
        finally:
            with suppress(OSError):
                draft.unlink()
        return backup

    def _unwritable(self, why: str | None) -> SetupError:
        return SetupError(
            f"Cannot write {self.path}: {why}. Make it writable, or make this change by hand:",
            quoted=self.diff(),
        )

    def _back_up(self) -> Path | None:
        """No backup is ever replaced. They are private, since entries hold keys."""
        for number in itertools.count(1) if self._data is not None else ():
            path = self.path.with_name(self.path.name + _BACKUP + f"-{number}" * (number > 1))
            if not os.path.lexists(path):
                _write_new(path, self._data or b"")
            if path.is_file() and path.read_bytes() == self._data:
                return path
        return None

    def _read(self) -> bytes | None:
        try:
            if not stat.S_ISREG((status := self._real.stat()).st_mode):
                raise SetupError(f"{self.path} is not a file. Move it away, and try again.")
            if status.st_size > MAX_BYTES:
                raise SetupError(f"{self.path} is over 64 MB. Is it the right file?")
            return self._real.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise SetupError(f"Cannot read {self.path}: {error.strerror}.") from None

    def _decode(self) -> str:
        text, encoding = decode(self._data or b"")
        # A guessed code page could change other servers' paths and keys.
        is_unicode = encoding.startswith(("utf", "ascii"))
        if not is_unicode or text.encode(encoding, "replace") not in (self._data or b""):
            raise SetupError(
                f"{self.path} is not in UTF-8 (it may be {encoding}), so {self.host.title} "
                "misreads it. Save it as UTF-8 and try again; nothing was changed."
            )
        return text

    def _document(self) -> JsonDocument | TomlDocument:
        is_toml = self.host.key == "mcp_servers"
        return TomlDocument(self._text) if is_toml else JsonDocument(self._text)

    def _edited(self) -> str:
        document = self._document()
        with suppress(ValueError):
            _update(document, (), self._original, self.content)
            if type(document)(document.text).read() == self.content:
                return document.text
        raise SetupError(
            f"{self.path} is laid out in a way that cannot be edited safely, so nothing was "
            "changed. Give each server a table of its own, and try again."
        )


def _update(document: JsonDocument | TomlDocument, keys: Keys, old: Any, new: Any) -> None:
    """Touch only what differs, so that the comments in and around it stay."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in new.items():
            if key in old:
                _update(document, (*keys, key), old[key], value)
            else:
                document.set((*keys, key), value)
        for key in (key for key in old if key not in new):
            document.delete((*keys, key))
    elif isinstance(old, list) and isinstance(new, list) and old and new[-len(old) :] == old:
        document.prepend(keys, new[: -len(old)])
    elif isinstance(old, list) and isinstance(new, list) and new and old[-len(new) :] == new:
        document.drop_first(keys, len(old) - len(new))
    else:
        document.set(keys, new)


def _write_new(path: Path, data: bytes) -> None:
    with open(path, "xb", opener=owner_only) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
