"""Opening hours and calls a minute, counted across processes."""

from portvakt.middleware.call import Call
from portvakt.store.database import Transaction
from portvakt_policies.errors import DeniedError
from portvakt_policies.hours import is_open, opening_times


async def limit(call: Call) -> None:
    limits = call.rules.limits
    if not any(it.timezone or it.calls_per_minute for it in limits.values()):
        return

    def count(transaction: Transaction) -> None:
        now = transaction.now
        for name, it in limits.items():
            if not is_open(it, now):
                why = f"{call.tool.name} may be used only {opening_times(it)}. Try again then."
                raise DeniedError(why, rule=name)
            if it.calls_per_minute is None:
                continue
            meter = f"{call.configuration.deployment.id} {name} {call.session.agent}"
            # Times in the future are from before the clock was set back.
            transaction.run(
                "DELETE FROM metered_calls WHERE meter = ? AND (time <= ? OR time > ?)",
                (meter, now - 60, now + 60),
            )
            ((made, first),) = transaction.rows(
                "SELECT count(*), min(time) FROM metered_calls WHERE meter = ?", (meter,)
            )
            if made >= it.calls_per_minute:
                wait = f"Wait {first + 61 - now:.0f} seconds."
                raise DeniedError(f"The limit is {made} calls a minute. {wait}", rule=name)
            transaction.run("INSERT INTO metered_calls VALUES (?, ?)", (meter, now))

    counts = any(it.calls_per_minute for it in limits.values())
    await (call.ledger.commit(count) if counts else call.ledger.read(count))
