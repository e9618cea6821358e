"""The words that tools, rules and guards share."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]


class Effect(StrEnum):
    READ = "read"
    WRITE = "write"
    """A local change that can be undone."""
    MESSAGE = "message"
    """Text that others will see: mail, a post, an edit to something shared."""
    FETCH = "fetch"
    MONEY = "money"
    DELETE = "delete"
    GRANT = "grant"
    DEPLOY = "deploy"
    IRREVERSIBLE = "irreversible"
    """Any other change that cannot be taken back, or one that nobody has labelled."""


class Trust(StrEnum):
    OWN = "own"
    """Figures from the operator's systems."""
    SHARED = "shared"
    """Files and customers' free text."""
    OPEN = "open"
    """The web, incoming mail and unlabelled wrapped tools."""


@dataclass(frozen=True, slots=True)
class Question:
    """One reason why a person has to decide."""

    rule: str
    """A short stable name, such as `runs-code`."""
    why: str
    """A plain sentence for the approver and the model. Never others' text."""
    subjects: tuple[str, ...] = ()
    """What a grant has to cover to answer it: `folder:PATH`, `host:NAME`, `recipient:ADDRESS`,
    `arguments:JSON`, or `tool:` for any call. With none, no grant can answer it."""
    origin: str = ""
    """Where a doubtful value came from. May quote others, so only a person is shown it."""
    waivable: bool = True
    """False if not even a rule in the policy may answer it."""


@dataclass(frozen=True, slots=True)
class Terms:
    """Who may decide on a held call, and for how long."""

    in_host: bool = False
    self_approval: bool = False
    approvers: tuple[tuple[str, ...], ...] = ()
    """An approver has to be on each of these lists."""
    expire_after: float = 24 * 3600


@dataclass(frozen=True, slots=True)
class Money:
    amount: Decimal
    currency: str
    payee: str
    """Names the payee across sessions and deployments: a back end and a customer in it."""
    order: str = ""
    """The bound customer's own order that the money goes back to. Without one, a person decides."""
    ceiling: Decimal | None = None
    """The most that may ever be paid on the order."""
    paid_on_order: Decimal = Decimal(0)
    """What the back end has settled on the order, through us or not."""
    paid_today: Decimal = Decimal(0)
    """What the back end has settled to the payee in the last 24 hours, if it can tell."""


@dataclass(frozen=True, slots=True)
class Facts:
    """What a call will really do, resolved by its tool. Rules judge these."""

    effect: Effect
    paths: tuple[str, ...] = ()
    """Real, absolute paths."""
    recipients: tuple[str, ...] = ()
    """The whole audience."""
    on_record: tuple[str, ...] = ()
    """Those recipients whom the operator's own records establish, such as the bound customer."""
    urls: tuple[str, ...] = ()
    """Addresses that will be visited."""
    text: str = ""
    """What the audience will read."""
    money: Money | None = None
    overwrites: str = ""
    """The `Seen.key` of content that will be replaced whole. If unseen, a person decides."""
    bound: tuple[tuple[str, str], ...] = ()
    """Named arguments that a grant binds to, such as `owner` and `repo`."""
    concerns: tuple[Question, ...] = ()
    """Questions that the tool raises itself."""
