"""The one contract of built-in, wrapped and users' own tools."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from portvakt_policies.errors import FailedError
from portvakt_policies.vocabulary import Effect, Facts, Json, Trust

if TYPE_CHECKING:
    from portvakt_policies.policy import Policy

ArgumentsT = TypeVar("ArgumentsT")
WorkT = TypeVar("WorkT")


class Masks(Protocol):
    """Swaps secrets for stable placeholders, and back."""

    def mask(self, text: str) -> str:
        """The text with each secret replaced. Line count and line endings are kept."""

    def restore(self, text: str, present: str) -> str:
        """Put back the secrets of a file's `present` text in the `text` that will replace it.

        Raises DeniedError for a placeholder that `present` does not explain, or if a masked
        value would be readable afterwards.
        """

    def field(self, name: str, value: str) -> str:
        """A placeholder if the policy masks this customer field, and otherwise the value."""


@dataclass(frozen=True, slots=True)
class Supplies:
    """What a set of tools is built from. Each tool package has `build(supplies) -> list[Tool]`."""

    policy: "Policy"
    environment: Mapping[str, str]
    folders: tuple[Path, ...]
    """Absolute, as the operator named them: they may be links, or missing."""
    protected: tuple[Path, ...]
    """Portvakt's own state, keys and policy files, which no tool may reach."""
    storage: Path
    """A private folder for caches, the sample shop and unsent mail."""
    masks: Masks


@dataclass(slots=True)
class Context:
    """What one call may touch."""

    call: str
    """Unique, and the same if the action is applied after a restart: an idempotency key."""
    customer: str | None = None
    permissions: frozenset[str] = frozenset()
    progress: Callable[[float, float | None, str | None], Awaitable[None]] | None = None
    host: Any = None
    """The host's request, while it is waiting. Only wrapped tools use it."""


@dataclass(frozen=True, slots=True)
class Seen:
    """The part `start:end` of some content that the agent now knows, out of `length`."""

    key: str
    """Changes when the content does."""
    start: int
    end: int
    length: int
    if_seen: str = ""
    """Counts only if this key was seen whole: an edit reveals no more than was known."""


@dataclass(slots=True)
class Result:
    text: str = ""
    """Fenced unless the trust is `own`. If empty and there is `data`, that is shown as JSON."""
    note: str = ""
    """Our own words, shown outside the fence, such as how to get the next page."""
    data: Json | None = None
    """Structured content. Hosts that get it show the model nothing else, not even `note`."""
    fence_at: Callable[[tuple[str | int, ...]], bool] | None = None
    """Which strings in untrusted `data` to fence, by their location. By default, all."""
    blocks: Sequence[Json] = ()
    """Further MCP content blocks, in wire form. Their text is masked, scanned and fenced too."""
    trust: Trust | None = None
    """Overrides the tool's."""
    source: str = ""
    """Where it came from, for the fence and the approver: a path, a URL, `mail from X`."""
    authors: tuple[str, ...] = ()
    """Who wrote it, if the back end proves that. A sender field is no proof."""
    origins: tuple[str, ...] = ()
    """The targets that it was read from, so that open text stays open through a file."""
    customers: tuple[str, ...] = ()
    """Customers that it tells of besides the bound one, so that records can be erased."""
    seen: tuple[Seen, ...] = ()
    masked: bool = False
    """True if `text` has been masked already, as it must be before it is paged or searched."""
    receipt: Json | None = None
    """Added to the plan's receipt."""
    is_error: bool = False
    meta: Json | None = None


@dataclass(slots=True)
class Plan(Generic[WorkT]):
    """What a call would do. Making one changes nothing and reaches nobody new."""

    facts: Facts
    work: WorkT
    """Data for `apply`. Never stored: a delayed action is planned again from its arguments."""
    summary: str = ""
    """One plain sentence for a person: "Delete notes.txt"."""
    precondition: str = ""
    """A digest of the state that a person would be approving. If it changes, that lapses."""
    receipt: Json | None = None
    """What `undo` and `reconcile` need. Synced to the store before `apply` runs."""
    snapshots: Mapping[str, bytes] = field(default_factory=dict)
    """Named bytes that `undo` needs. Synced with the receipt."""
    undoable: bool = False
    delay: float = 0
    """Seconds to stage it, so that it can be cancelled. A person's approval ends the wait."""
    customers: tuple[str, ...] = ()
    """Customers that it touches besides the bound one."""
    moves: tuple[tuple[str, str], ...] = ()
    """Targets whose content goes to another target, with all that is below them."""


class Tool(ABC, Generic[ArgumentsT, WorkT]):
    """Methods run on the event loop: send anything slow to a thread.

    They refuse by raising a `PortvaktError`. From `apply`, any other exception, like
    `UnknownOutcomeError`, means that nobody knows whether the effect happened.
    """

    name: str
    description: str
    permission: str
    effect: Effect
    """The most that it can do. A plan's facts may say less, as for a dry run."""
    trust: Trust
    needs_customer = False
    takes_placeholders = False
    """Whether arguments may hold mask placeholders. Elsewhere such a call is refused."""
    reason_argument = "reason"
    listed = True
    needs_host = False
    """Whether a read may report progress or raise a question of its own."""
    cancellable = False
    """Whether the host may interrupt a change once it runs, which leaves its outcome unknown."""

    @property
    @abstractmethod
    def schema(self) -> Json:
        """The JSON Schema of the arguments, without `reason`."""

    @abstractmethod
    def parse(self, values: Json) -> tuple[ArgumentsT, Json]:
        """The arguments and their canonical JSON form, which parses to the same again."""

    def definition(self) -> Json:
        """Further fields of the MCP tool definition."""
        reads = self.effect in (Effect.READ, Effect.FETCH)
        reaches_out = self.effect in (Effect.FETCH, Effect.MESSAGE, Effect.MONEY, Effect.DEPLOY)
        hints = {"readOnlyHint": reads, "openWorldHint": reaches_out or self.trust is Trust.OPEN}
        return {"annotations": hints if reads else hints | {"destructiveHint": True}}

    def targets(self, arguments: ArgumentsT, context: Context) -> tuple[str, ...]:
        """What a change touches: real paths, or names such as `customer:SHOP:4`.

        They stay locked, across processes, from before `plan` until the outcome is recorded.
        """
        return ()

    async def find_targets(self, arguments: ArgumentsT, context: Context) -> tuple[str, ...]:
        """`targets`, for a tool that may have to wait for them."""
        return self.targets(arguments, context)

    @abstractmethod
    async def plan(self, arguments: ArgumentsT, context: Context) -> Plan[WorkT]: ...

    async def preview(self, plan: Plan[WorkT]) -> str:
        """The exact effect, for an approver: a diff, or recipients and text. Asked for rarely."""
        return ""

    @abstractmethod
    async def apply(self, plan: Plan[WorkT], context: Context) -> Result: ...

    async def undo(self, receipt: Json, snapshots: Mapping[str, bytes], context: Context) -> None:
        """Take the change back, or raise, naming the later change that is in the way.

        It may be run again after a crash, so finding the work already done is success.
        """
        raise FailedError(f"{self.name} cannot be undone.")

    async def reconcile(self, receipt: Json, context: Context) -> bool | None:
        """After a crash: did the effect happen? None if nobody can tell. Never repeats it."""
        return None

    async def close(self) -> None:
        """Release connections."""
        return


AnyTool = Tool[Any, Any]
