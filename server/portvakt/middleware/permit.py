"""Whether this session may use this tool. Hiding a tool from the list is not the check."""

from portvakt.middleware.call import Call
from portvakt_policies.built_in import PERMISSION_OF
from portvakt_policies.errors import DeniedError, InvalidError, PortvaktError
from portvakt_policies.loading import suggestion
from portvakt_tools.contract import Context


def permit(call: Call) -> None:
    if call.request.fault:
        raise InvalidError(call.request.fault, rule="frame")
    call.access = call.configuration.access(call.session)
    usable = call.access.tools.get(call.request.tool)
    if usable is None:
        raise _refusal(call)
    call.tool, call.rules = usable
    host = call.request.host
    progress = host.progress if host else None
    call.context = Context(call.id, call.session.customer, call.access.permissions, progress, host)


def _refusal(call: Call) -> PortvaktError:
    name, session, configuration = call.request.tool, call.session, call.configuration
    tool = configuration.tools.get(name)
    permission = tool.permission if tool else PERMISSION_OF.get(name)
    if permission is None or (tool is None and configuration.options.wrapped):
        listed = [known for known, (each, _) in call.access.tools.items() if each.listed]
        advice = suggestion(name[:100], listed)
        return InvalidError(f"There is no tool {name[:100]!r}. {advice}", rule="unknown-tool")
    if configuration.policy.permits(session.agent, permission):
        if tool is None:
            why = f"{name} is not set up on this server."
            return DeniedError(f"{why} Tell the user.", rule="not-set-up")
        if tool.needs_customer and session.customer is None:
            why = f"{name} works on the session's customer, and this session has none."
            return DeniedError(f"{why} The operator binds one with --customer.", rule="no-customer")
    return DeniedError(
        f"This session (agent {session.agent!r}) lacks the permission {permission!r} that {name} "
        "needs. Tell the user; only the operator can change that.",
        rule=f"permission:{permission}",
    )
