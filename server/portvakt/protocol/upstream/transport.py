"""What a link needs of a child process or an HTTP connection."""

from collections.abc import Mapping
from typing import Protocol

from portvakt_policies.errors import PortvaktError
from portvakt_policies.vocabulary import Json


class Receiver(Protocol):
    def receive(self, frame: Json) -> None: ...

    def fail(self, request_id: object, error: PortvaktError) -> None:
        """One request will get no reply. With no id, that is the only one waiting, if any."""

    def end(self, why: str) -> None:
        """Nothing more will come."""


class Transport(Protocol):
    async def open(self, receiver: Receiver) -> None: ...

    async def send(self, frame: Json, headers: Mapping[str, str]) -> None: ...

    async def close(self) -> None: ...
