"""What travels along the path: a request, all that the guards find out, and a reply."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from portvakt.audit.record import new_call_id
from portvakt.sessions.session import Caller, Session, key_of
from portvakt_policies.vocabulary import Json, Trust

if TYPE_CHECKING:
    from portvakt.anomalies.alerts import Alert
    from portvakt.configuration import Access
    from portvakt.runtime import Runtime
    from portvakt_policies.decision import ToolRules
    from portvakt_tools.contract import AnyTool, Context, Plan


class Form(NamedTuple):
    message: str
    schema: Json


class Answer(NamedTuple):
    action: str
    """`accept`, `decline` or `cancel`."""
    content: Json


class Host(Protocol):
    """The program that sent a request, for as long as it waits."""

    @property
    def asks(self) -> Literal["never", "live", "by-retry"]:
        """How it can put a question to its user."""

    @property
    def answered(self) -> tuple[str, Answer] | None:
        """The ticket of an earlier question and the answer to it, if this is such a retry."""

    async def ask(self, form: Form) -> Answer | None: ...

    async def progress(self, done: float, total: float | None, message: str | None) -> None: ...


@dataclass(slots=True)
class Request:
    caller: Caller
    tool: str
    arguments: Any
    client: str = ""
    host: Host | None = None
    fault: str = ""
    """Why the transport could not read it. It is refused and recorded."""


@dataclass(slots=True)
class Reply:
    call: str
    outcome: str
    text: str
    trust: Trust = Trust.OWN
    suspicious: bool = False
    approval: str | None = None
    data: Json | None = None
    blocks: list[Json] = field(default_factory=list)
    meta: Json | None = None
    question: tuple[str, Form] | None = None
    """A ticket and a form, for a host that answers by calling again."""

    @property
    def is_error(self) -> bool:
        return self.outcome not in ("done", "staged")

    def to_wire(self) -> Json:
        ours = {
            "call": self.call,
            "outcome": self.outcome,
            "trust": str(self.trust),
            "suspicious": self.suspicious,
        }
        if self.approval:
            ours["approval"] = self.approval
        text = [{"type": "text", "text": self.text}] if self.text or not self.blocks else []
        wire = {
            "content": text + self.blocks,
            "isError": self.is_error,
            "_meta": (self.meta or {}) | {"portvakt": ours},
        }
        if self.data is not None:
            wire["structuredContent"] = self.data
        return wire


class Call:
    """Each guard reads what earlier ones have set, and sets its own part."""

    session = Session("", "", "")
    access: "Access"
    tool: "AnyTool"
    rules: "ToolRules"
    context: "Context"
    arguments: Any
    values: Json
    """The arguments in canonical form, as rules, approver and log see them."""
    plan: "Plan[Any]"
    reason = ""
    rule = ""
    alerts: "tuple[Alert, ...]" = ()
    targets: tuple[str, ...] = ()
    digests: tuple[tuple[str, str], ...] = ()
    recorded = False

    def __init__(self, runtime: "Runtime", request: Request, call_id: str = "") -> None:
        self.runtime = runtime
        self.ledger = runtime.ledger
        self.configuration = runtime.configuration
        self.request = request
        self.id = call_id or new_call_id()
        self.values = request.arguments

    @property
    def scope(self) -> str:
        """Whom a person's approval vouches for, across tokens."""
        session = self.session
        return key_of(
            self.configuration.deployment.id, session.agent, session.user, session.customer
        )
