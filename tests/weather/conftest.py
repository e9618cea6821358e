import json
import time
from datetime import UTC, datetime

import pytest

from portvakt_policies.policy import Policy
from portvakt_tools import weather
from portvakt_tools.contract import Context, Supplies
from portvakt_tools.weather import stand_in


class Service:
    """MET Norway as its documents describe it, on loopback."""

    def __init__(self):
        self.status, self.headers, self.delay, self.requests = 200, {}, 0, []
        self.body = stand_in.made_up_forecast(datetime.now(UTC))

    def __call__(self, path, headers):
        self.requests.append((path, headers))
        time.sleep(self.delay)
        body = self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()
        return self.status, self.headers, b"" if self.status == 304 else body


@pytest.fixture
def service():
    service = Service()
    with stand_in.serve(service) as service.url:
        yield service


@pytest.fixture
def start(service, tmp_path):
    """Each start is a new tool on the same storage, like another server."""

    def start(contact="", **environment):
        policy = Policy(weather={"contact": contact})
        environment = {"PORTVAKT_MET_URL": service.url} | environment
        [tool] = weather.build(Supplies(policy, environment, (), (), tmp_path, None))

        async def ask(place="Oslo", **values):
            arguments, _ = tool.parse({"place": place, **values})
            context = Context("call")
            return (await tool.apply(await tool.plan(arguments, context), context)).data

        return ask

    return start


@pytest.fixture
def ask(start):
    return start()


@pytest.fixture
def later(monkeypatch):
    def later(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return later
