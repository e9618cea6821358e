"""The path of a call. A guard that fails refuses it, and with no record there is no call."""

import logging

import anyio

from portvakt.actions.action import Stage
from portvakt.actions.checking import CHECK_APPROVAL
from portvakt.middleware import act
from portvakt.middleware.approve import await_outcome, joined
from portvakt.middleware.call import Call, Reply
from portvakt.middleware.decide import admit, fingerprint, only_looks
from portvakt.middleware.identify import identify
from portvakt.middleware.limit import limit
from portvakt.middleware.permit import permit
from portvakt.middleware.record import record
from portvakt.middleware.validate import validate
from portvakt.middleware.watch import count_refusal, watch
from portvakt.store.database import StoreError, UncertainCommitError
from portvakt_policies.errors import FailedError, PortvaktError
from portvakt_policies.vocabulary import Effect

logger = logging.getLogger(__name__)

_BROKE = "Something broke; the server's log has the details."


async def run(call: Call) -> Reply:
    try:
        await identify(call)
        permit(call)
        validate(call)
        if call.rules.limits:
            await limit(call)
        watch(call)
        if call.tool.effect is Effect.READ and call.tool is not CHECK_APPROVAL:
            call.plan = await call.tool.plan(call.arguments, call.context)
            if only_looks(call):
                return await act.look(call)
        return await _as_an_action(call)
    except PortvaktError as error:
        return await _refuse(call, error)
    except anyio.get_cancelled_exc_class():
        with anyio.CancelScope(shield=True):
            await _refuse(call, FailedError("The host cancelled the call.", rule="cancelled"))
        raise
    except Exception:
        logger.exception("Call %s crashed", call.id)
        return await _refuse(call, FailedError(_BROKE))


async def _as_an_action(call: Call) -> Reply:
    await call.ledger.flush()
    mark = fingerprint(call)
    if earlier := await joined(call, mark):
        return await await_outcome(call, earlier)
    call.targets = await call.tool.find_targets(call.arguments, call.context)
    held = await call.runtime.locks.acquire([f"action:{call.id}", *call.targets])
    try:
        call.plan = await call.tool.plan(call.arguments, call.context)
        if only_looks(call):
            return await act.look(call)
        try:
            with anyio.CancelScope(shield=True):
                action = await admit(call, mark)
        except UncertainCommitError as error:
            text = (
                f"The outcome is unknown. {error} If it was, the call may still go ahead, so do "
                f'not repeat it: check_approval(id="{call.id}") gives its state.'
            )
            return Reply(call.id, "failed", text)
        call.recorded = action.id == call.id
        if call.recorded and action.state is Stage.RUNNING:
            return await act.change(call, action)
    finally:
        await call.runtime.locks.release(held)
    return await await_outcome(call, action)


async def _refuse(call: Call, error: PortvaktError) -> Reply:
    try:
        if isinstance(error, StoreError) and not call.recorded:
            raise error
        return await _record_refusal(call, error)
    except Exception as fault:
        known = isinstance(fault, PortvaktError)
        logger.error("Call %s could not be recorded: %s", call.id, fault, exc_info=not known)
        why = fault if known else _BROKE
        return Reply(call.id, "failed", f"Refused, since the call cannot be recorded. {why}")


async def _record_refusal(call: Call, error: PortvaktError) -> Reply:
    reply, tagged = act.explain(call, error)
    if call.recorded:
        reply.text += f" Call {call.id} itself is on record; check_approval gives its state."
        return reply
    if reply.outcome != "failed":
        count_refusal(call)
    call.rule = error.rule or call.rule or ("validation" if reply.outcome == "invalid" else "tool")
    return await record(call, reply, {"message": call.configuration.masks.mask(str(error))}, tagged)
