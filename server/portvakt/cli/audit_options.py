"""What the `audit` commands share."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from portvakt.home import Home
from portvakt.inert import inert_line
from portvakt.store.database import Database, open_database

if TYPE_CHECKING:
    from portvakt.audit.log import AuditLog
    from portvakt.audit.verifying import Anchors

_DAY = 86400
_LAST_SECOND = 253402300799
existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)
new_file = click.Path(dir_okay=False, path_type=Path)

key_option = click.option(
    "--key", metavar="KEY_OR_FILE", help="Trust only this public key and those it handed over to."
)
checkpoint_option = click.option(
    "--checkpoint",
    "checkpoints",
    type=existing_file,
    multiple=True,
    help="A checkpoint kept apart, which the log must extend.",
)


class Moment(click.ParamType[float]):
    """A date or a time, in UTC unless it says otherwise, or an age such as `2h`."""

    name = "when"

    def __init__(self, *, day_end: bool = False) -> None:
        self._day_end = day_end

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = str(value).strip().upper()
        try:
            if re.fullmatch(r"[\d.]+ ?[SMHD]", text):
                from portvakt_policies.section import seconds

                moment = time.time() - seconds(text)
            else:
                given = datetime.fromisoformat(text)
                moment = given.replace(tzinfo=given.tzinfo or UTC).timestamp()
                moment += _DAY if self._day_end and _is_date(text) else 0
        except ValueError:
            self.fail(f"write {value!r} like 2027-01-31, 2027-01-31T14:00+01:00 or 2h.", param, ctx)
        return min(max(moment, 0), _LAST_SECOND)


def _is_date(text: str) -> bool:
    try:
        return bool(date.fromisoformat(text))
    except ValueError:
        return False


def database() -> Database:
    return click.get_current_context().with_resource(closing(open_database(Home.find())))


def audit_log() -> "AuditLog":
    from portvakt.audit.log import AuditLog

    return AuditLog(database(), Home.find())


def anchors(key: str | None, checkpoints: tuple[Path, ...]) -> "Anchors":
    import os.path

    from portvakt.audit.errors import VerificationError
    from portvakt.audit.files import read_saved
    from portvakt.audit.notes import MAX_NOTE_CHARACTERS, PublicKey
    from portvakt.audit.verifying import Anchors

    pinned = None
    if key is not None:
        text = read_saved(Path(key), MAX_NOTE_CHARACTERS) if os.path.exists(key) else key
        try:
            pinned = PublicKey.parse(text.strip())
        except VerificationError as error:
            advice = "Give what `portvakt audit key` prints, or a file that holds it."
            raise click.BadParameter(f"{error} {advice}", param_hint="--key") from None
    return Anchors(pinned, [read_saved(path, MAX_NOTE_CHARACTERS) for path in checkpoints])


def check_target(path: Path) -> None:
    root = Home.find().root
    state = [root / "keys", root / "checkpoints", root / "evidence", *root.glob("portvakt.db*")]
    if any(path.resolve().is_relative_to(part) for part in state):
        raise click.UsageError(f"{path} is part of Portvakt's own state. Write somewhere else.")


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """Shown on a terminal, once there is enough to wait for."""
    with ExitStack() as stack:
        bars: list[Any] = []

        def advance(done: int, total: int) -> None:
            if not bars:
                bar = click.progressbar(length=total, label="Verifying", file=sys.stderr)
                bars.append(stack.enter_context(bar))
            bars[0].update(done - bars[0].pos)

        yield advance if sys.stderr.isatty() else None


def say(*lines: str) -> None:
    for line in lines:
        click.echo(inert_line(line))


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
