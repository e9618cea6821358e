"""What every change shares: its questions, its receipt and the way back."""

import os
import stat
from abc import abstractmethod
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

import anyio.to_thread
from pydantic import BaseModel, ConfigDict, ValidationError

from portvakt_policies.errors import FailedError
from portvakt_policies.vocabulary import Effect, Json, Question
from portvakt_tools.contract import Context, Plan, Result, WorkT
from portvakt_tools.files import disk, runs_code
from portvakt_tools.files.base import MEGABYTE, FileTool
from portvakt_tools.files.places import Place, printable
from portvakt_tools.typed import ModelT

SNAPSHOT = "before"


class Receipt(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    version: Literal[1] = 1
    path: str
    before: str
    after: str
    """States, as `disk.inspect` gives them."""
    destination: str = ""
    access: disk.Access | None = None
    modified: int | None = None
    """The time of the change before this one, in nanoseconds."""
    folders: list[str] = []
    """Those that the call creates, outermost first."""

    def stored(self) -> Json:
        return self.model_dump(mode="json", exclude_defaults=True) | {"version": self.version}


def folder_question(rule: str, why: str, *paths: str) -> Question:
    folders = dict.fromkeys(f"folder:{os.path.dirname(path)}" for path in paths)
    return Question(rule, why, tuple(folders))


def runs_code_question(*paths: str) -> Question:
    why = "This changes a file that other programs run, or that instructs an agent."
    return folder_question("runs-code", why, *paths)


class ChangeTool(FileTool[ModelT, WorkT]):
    """Subclasses write `prepare` and `change`, which run in a thread."""

    permission = "files.write"
    effect = Effect.WRITE

    follows_links = True
    """Otherwise a link stands for itself."""

    @abstractmethod
    def paths(self, arguments: ModelT) -> tuple[str, ...]:
        """What it changes, as the agent named it."""

    @abstractmethod
    def prepare(self, arguments: ModelT) -> Plan[WorkT]: ...

    @abstractmethod
    def change(self, work: WorkT) -> Result: ...

    def targets(self, arguments: ModelT, context: Context) -> tuple[str, ...]:
        places = (self.places.locate(p, follow=self.follows_links) for p in self.paths(arguments))
        return tuple({place.real: None for place in places})

    async def find_targets(self, arguments: ModelT, context: Context) -> tuple[str, ...]:
        return await self.resolve(lambda: self.targets(arguments, context), *self.paths(arguments))

    async def plan(self, arguments: ModelT, context: Context) -> Plan[WorkT]:
        def prepare() -> Plan[WorkT]:
            with disk.explained("Nothing was changed"):
                return self.prepare(arguments)

        return prepare() if self.is_quick(arguments) else await self.patiently(prepare)

    def is_quick(self, arguments: ModelT) -> bool:
        """Whether planning costs other calls less than a hop to a thread costs this one."""
        return False

    async def apply(self, plan: Plan[WorkT], context: Context) -> Result:
        with disk.explained("Nothing was changed"):
            return await anyio.to_thread.run_sync(self.change, plan.work)

    async def undo(self, receipt: Json, snapshots: Mapping[str, bytes], context: Context) -> None:
        parsed = _parse(receipt)
        with disk.explained(f"Could not restore {printable(parsed.path)}"):
            await anyio.to_thread.run_sync(self._undo, parsed, snapshots)

    async def reconcile(self, receipt: Json, context: Context) -> bool | None:
        with disk.explained("Could not look at the file"):
            return await anyio.to_thread.run_sync(self.happened, _parse(receipt))

    def is_code(self, place: Place) -> bool:
        return any(map(runs_code.is_named_as_code, {place.real, place.named})) or (
            runs_code.is_linked_as_code(place.real, self.places)
        )

    def snapshot(self, found: disk.Found) -> Mapping[str, bytes] | None:
        """None if the file is too large to keep."""
        if found.stored is None:
            return {}
        fits = len(found.stored.data) <= self.settings.max_snapshot_mb * MEGABYTE
        return {SNAPSHOT: found.stored.data} if found.stored.whole and fits else None

    def concerns(self, place: Place, *, kept: bool) -> tuple[Question, ...]:
        questions = [runs_code_question(place.real)] if self.is_code(place) else []
        if not kept:
            why = "The file is too large to keep a copy of, so this cannot be undone."
            questions.append(folder_question("no-snapshot", why, place.real))
        return tuple(questions)

    def folders_to_make(self, real: str) -> list[str]:
        folders = disk.missing_folders(real)
        if folders and not self.places.contains(os.path.dirname(folders[0])):
            raise FailedError("The allowed folder is missing. Its drive may be unplugged.")
        return folders

    def happened(self, receipt: Receipt) -> bool | None:
        place = self.places.exact(receipt.path)
        disk.remove_leftover(place.real)
        state = disk.inspect(place, self.read_limit).state
        return {receipt.before: False, receipt.after: True}.get(state)

    def _undo(self, receipt: Receipt, snapshots: Mapping[str, bytes]) -> None:
        folders = [self.places.exact(folder).real for folder in receipt.folders]
        self.restore(receipt, snapshots)
        disk.remove_empty_folders(folders)

    def restore(self, receipt: Receipt, snapshots: Mapping[str, bytes]) -> None:
        place = self.places.exact(receipt.path)
        now = disk.inspect(place, self.read_limit)
        if now.state == receipt.before:
            return
        if now.state != receipt.after:
            raise later_change(place, now)
        if receipt.before == disk.ABSENT and now.status is not None:
            if now.state == disk.FOLDER and (names := os.listdir(place.real)):
                raise FailedError(
                    f"{place} has been filled since, so it was left alone. Empty it first.",
                    quoted="\n".join(map(printable, sorted(names)[:10])),
                )
            disk.remove(place.real, now.status)
            return
        access = disk.Access.of(now.status) if now.status else receipt.access
        with disk.new_folders(self.folders_to_make(os.path.dirname(place.real))):
            if receipt.before == disk.FOLDER and access:
                disk.make_folder(place.real, stat.S_IMODE(access.mode))
            elif receipt.before.startswith("link:"):
                disk.make_link(place.real, receipt.before.removeprefix("link:"))
            elif SNAPSHOT in snapshots and disk.content_key(snapshots[SNAPSHOT]) == receipt.before:
                disk.write(place.real, snapshots[SNAPSHOT], now.status, access)
            else:
                raise FailedError(f"The kept copy of {place} is missing or damaged.")
        if receipt.modified is not None:
            disk.set_modified(place.real, receipt.modified)


def later_change(place: Place, now: disk.Found) -> FailedError:
    what = "removed"
    if now.status is not None:
        what = f"changed at {datetime.fromtimestamp(now.status.st_mtime):%Y-%m-%d %H:%M:%S}"
    return FailedError(
        f"{place} was {what}, after this call, so it was left alone. "
        "Take back that later change first."
    )


def _parse(receipt: Json) -> Receipt:
    try:
        return Receipt.model_validate(receipt)
    except ValidationError:
        raise FailedError(
            "The receipt of this change is damaged, or from a newer Portvakt."
        ) from None
