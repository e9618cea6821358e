"""Whether a server would accept a policy, found out with no back end and no state."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import anyio
from pydantic import BaseModel

from portvakt.configuration import Configuration, Options
from portvakt.home import Home
from portvakt_policies.errors import SetupError
from portvakt_policies.loading import LoadedPolicy, load_policy
from portvakt_policies.names import check_mounted_names
from portvakt_policies.policy import Policy


def checked(reference: str, *, wrapping: bool = False) -> tuple[LoadedPolicy, dict[str, str]]:
    """The policy and its tools' permissions, or a SetupError with one line for each fault."""
    loaded = load_policy(reference)
    options = Options(loaded.name, wrapped=["any"] if wrapping else [])
    with tempfile.TemporaryDirectory(prefix="portvakt-") as scratch:
        home = Home(Path(scratch))
        try:
            built = Configuration(options, home, _stand_ins(loaded.policy, home))
        except SetupError as error:
            if any(str(path) in str(error) for path, _ in loaded.layers):
                raise
            raise SetupError(f"{loaded.layers[-1][0]}: {error}") from None
        anyio.run(built.close)
    if loaded.policy.upstreams and not wrapping:
        check_mounted_names(loaded, built.tools)
    return loaded, {name: tool.permission for name, tool in built.tools.items()}


def _stand_ins(policy: Policy, home: Home) -> dict[str, str]:
    """An environment in which every tool is built, and none has anything real to connect to."""
    from portvakt_tools.customers import sample

    shop = home.folder("tools") / sample.FILE_NAME
    sample.create(shop)
    customers = policy.customers
    databases = filter(None, (customers.url_variable, customers.read_url_variable))
    return dict.fromkeys(variables(policy).values(), "stand-in") | dict.fromkeys(
        databases, f"sqlite:///{shop.as_posix()}"
    )


def variables(policy: Policy) -> dict[str, str]:
    """The environment variables that the policy's back ends need, by the key that names each."""
    customers, smtp = policy.customers, policy.mail.smtp
    found = dict(_named_variables(policy, ""))
    if customers.profiles and not customers.url:
        found["customers.url_variable"] = customers.url_variable
    if customers.refund_to == "stripe":
        found["customers.stripe.key_variable"] = customers.stripe.key_variable
    if smtp and smtp.username:
        found["mail.smtp.password_variable"] = smtp.password_variable
    if policy.inbox.host:
        found["inbox.password_env"] = policy.inbox.password_env
    if policy.webhook.url:
        found["webhook.secret_variable"] = policy.webhook.secret_variable
    for name, upstream in policy.upstreams.items():
        named = (*upstream.env, *upstream.headers.values()) if upstream.enabled else ()
        found |= {f"upstreams.{name} ({variable})": variable for variable in named}
    return found


def _named_variables(table: BaseModel, prefix: str) -> Iterator[tuple[str, str]]:
    for key in sorted(table.model_fields_set):
        value = getattr(table, key)
        if isinstance(value, BaseModel):
            yield from _named_variables(value, f"{prefix}{key}.")
        elif isinstance(value, str) and key.endswith(("_variable", "_env")):
            yield prefix + key, value


def unset_variables(policy: Policy, environment: Mapping[str, str]) -> list[str]:
    return sorted({name for name in variables(policy).values() if not environment.get(name)})


def remarks(policy: Policy, environment: Mapping[str, str]) -> Iterator[str]:
    """What this machine lacks. That is no fault in a policy that is meant for another."""
    for folder in policy.files.folders:
        if not os.path.isdir(folder):
            yield f"files.folders: {folder} is not a folder on this machine."
    for name in unset_variables(policy, environment):
        yield f"The server needs the environment variable {name}, which is not set here."
