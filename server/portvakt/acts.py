"""Records of what operators do."""

from portvakt.audit.record import Record, new_call_id
from portvakt.store.database import Transaction
from portvakt_policies.vocabulary import Json


def record_act(transaction: Transaction, act: str, agent: str, body: Json) -> None:
    transaction.records.append(Record(new_call_id(), "admin", agent, act, "operator", "done", body))
