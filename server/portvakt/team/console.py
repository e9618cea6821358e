"""The team's console, at /console."""

import logging

from starlette.routing import Mount, Router
from starlette.types import Receive, Scope, Send

from portvakt.console.app import build_app
from portvakt.runtime import Runtime
from portvakt.team.web import LOOPBACK_NAMES
from portvakt_policies.errors import PortvaktError

logger = logging.getLogger(__name__)


class MountedConsole:
    """It follows the policy, so that taking a group's role away needs no restart."""

    def __init__(self, runtime: Runtime, own_url: str) -> None:
        self._runtime, self._own_url = runtime, own_url
        self._built_from: object = None
        self._build()
        runtime.on_tools_changed.append(self._follow_policy)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._router(scope, receive, send)

    def _follow_policy(self) -> None:
        try:
            self._build()
        except PortvaktError as error:
            logger.error("The console is closed until its settings are corrected. %s", error)
            self._router, self._built_from = Router(), None

    def _build(self) -> None:
        policy = self._runtime.configuration.policy
        team = policy.team
        if (wanted := (policy.console, team.oidc, team.public_url, team.hosts)) == self._built_from:
            return
        port = self._own_url.rpartition(":")[2]
        app = build_app(
            self._runtime.state,
            policy.console,
            base_url=f"{team.public_url or self._own_url}/console",
            hosts=[*team.hosts, *(f"{name}:{port}" for name in (*LOOPBACK_NAMES, *team.hosts))],
            oidc=team.oidc,
        )
        self._router, self._built_from = Router([Mount("/console", app)]), wanted
