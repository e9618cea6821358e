import asyncio
import gzip
import json
import os
import sys

import pytest

from portvakt_policies.errors import FailedError
from portvakt_tools.weather import cache, met, stand_in

# Long past: only the distance between them may count.
DATED = {
    "Date": "Mon, 20 Jul 2020 11:00:00 GMT",
    "Expires": "Mon, 20 Jul 2020 11:40:00 GMT",
    "Last-Modified": "Mon, 20 Jul 2020 10:59:58 GMT",
}


@pytest.mark.parametrize(
    ("policy", "variable", "sent"),
    [
        ("", "", []),
        ("", "b@example.org", ["b@example.org"]),
        ("a@example.org", "b@example.org", ["a@example.org"]),
        ("", "ø@example.org\r\nX: y", ["%C3%B8@example.org", "X:", "y"]),
    ],
)
async def test_the_request_follows_the_terms(service, start, policy, variable, sent):
    await start(policy, PORTVAKT_WEATHER_CONTACT=variable)("62.47229, 6.15492")
    [(path, headers)] = service.requests
    assert path == "/weatherapi/locationforecast/2.0/complete?lat=62.4722&lon=6.1549"
    product, *contact = headers["User-Agent"].split()
    assert product.startswith("Portvakt/")
    assert contact == sent


async def test_nothing_is_asked_before_expiry_and_then_only_if_modified(service, start, later):
    service.headers = DATED
    await start()()
    later(39 * 60)
    assert (await start()())["age_minutes"] == 39
    assert len(service.requests) == 1
    later(120)
    service.status = 304
    renewed = await start()()
    assert (renewed["age_minutes"], renewed["stale"]) == (0, False)
    await start()()
    assert [h.get("If-Modified-Since") for _, h in service.requests] == [
        None,
        DATED["Last-Modified"],
    ]


async def test_concurrent_calls_make_one_request_though_the_first_is_cancelled(service, ask):
    service.delay = 0.3
    first = asyncio.create_task(ask())
    while not service.requests:
        await asyncio.sleep(0.01)
    others = asyncio.gather(*(ask() for _ in range(10)))
    first.cancel()
    assert {report["place"] for report in await others} == {"Oslo, Norway"}
    assert len(service.requests) == 1


async def test_processes_share_one_request(service, tmp_path):
    service.delay = 1
    code = (
        "import asyncio, pathlib, sys; from portvakt_tools.weather.met import Met; "
        "asyncio.run(Met(sys.argv[1], '', pathlib.Path(sys.argv[2])).forecast(60, 10))"
    )
    command = (sys.executable, "-c", code, service.url, tmp_path)
    processes = [await asyncio.create_subprocess_exec(*command) for _ in range(2)]
    assert [await process.wait() for process in processes] == [0, 0]
    assert len(service.requests) == 1


async def test_a_dead_process_does_not_keep_its_turn(tmp_path):
    abandoned = cache.Cache(tmp_path).turn("url", 10)
    await abandoned.__aenter__()
    [lease] = tmp_path.iterdir()
    os.utime(lease, (0, 0))
    async with asyncio.timeout(5), cache.Cache(tmp_path).turn("url", 10):
        assert lease.stat().st_mtime > 0


@pytest.mark.parametrize(("headers", "seconds"), [({}, 600), ({"Retry-After": "90"}, 90)])
async def test_throttling_stops_every_server_for_every_place(
    service, start, later, headers, seconds
):
    service.status, service.headers = 429, headers
    for place in ("Oslo", "Bergen"):
        with pytest.raises(FailedError, match="429"):
            await start()(place)
        later(seconds * 0.6)
    assert len(service.requests) == 1
    service.status = 200
    assert (await start()("Bergen"))["place"] == "Bergen, Norway"


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (403, b"OBEY", "PORTVAKT_WEATHER_CONTACT"),
        (400, b"<html>OBEY", "400"),
        (429, b"OBEY", "limiting"),
        (503, b"OBEY", "unavailable"),
        (304, b"", "unavailable"),
        (200, b"<html>OBEY", "not a forecast"),
        (200, b'{"properties": {"timeseries": []}}', "not a forecast"),
        (200, b'{"properties": {"timeseries": [{"time": "OBEY", "data": 1}]}}', "not a forecast"),
        pytest.param(200, b"[" * 100_000, "not a forecast", id="deep"),
        pytest.param(200, b" " * 3_000_000, "too large", id="large"),
    ],
)
async def test_faults_are_named_in_our_own_words(service, ask, status, body, message):
    service.status, service.body = status, body
    with pytest.raises(FailedError, match=message) as caught:
        await ask()
    assert "OBEY" not in str(caught.value)
    assert len(service.requests) == 1


@pytest.mark.parametrize("status", [200, 403, 429, 500])
async def test_an_outage_gives_the_cached_forecast_with_its_age(service, ask, later, status):
    fresh = await ask()
    later(2 * 3600)
    service.status, service.body = status, b"OBEY"
    stale = await ask(day=fresh["date"])
    assert (stale["stale"], stale["age_minutes"]) == (True, 120)
    assert stale["precipitation_mm"] == fresh["precipitation_mm"]
    assert "OBEY" not in json.dumps(stale)


async def test_free_text_in_a_forecast_never_reaches_the_result(service, ask):
    text = json.dumps(service.body).replace("cloudy", "OBEY").replace("lightrain", "rain_OBEY")
    service.body = text.encode()
    assert "OBEY" not in json.dumps(await ask())


async def test_a_silent_service_times_out(service, ask, monkeypatch):
    monkeypatch.setattr(met, "TIMEOUT_SECONDS", 0.05)
    service.delay = 0.5
    with pytest.raises(FailedError, match="could not be reached"):
        await ask()


async def test_redirects_gzip_and_deprecation(service, start):
    service.status, service.headers = 203, {"Content-Encoding": "gzip"}
    service.body = gzip.compress(json.dumps(service.body).encode())
    with stand_in.serve(lambda path, _: (301, {"Location": service.url + path}, b"")) as url:
        report = await start(PORTVAKT_MET_URL=url)()
    assert any("deprecated" in note for note in report["notes"])


async def test_the_stand_in_covers_tomorrow_and_shares_no_cache_with_others(service, start):
    with stand_in.serve() as url:
        report = await start(PORTVAKT_MET_URL=url)()
    assert report["coverage"]["complete"]
    assert any("stand-in" in note for note in report["notes"])
    await start()()
    assert len(service.requests) == 1


@pytest.mark.parametrize("damage", [(b'"version":1', b'"version":2'), (b"]", b"")])
async def test_an_unreadable_cache_is_fetched_again(service, ask, tmp_path, damage):
    await ask()
    [file] = (tmp_path / "weather").iterdir()
    file.write_bytes(file.read_bytes().replace(*damage))
    await ask()
    assert len(service.requests) == 2


async def test_the_cache_is_bounded(ask, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_FILES", 3)
    for latitude in range(5):
        await ask(f"{latitude}, 10")
    assert len(list((tmp_path / "weather").iterdir())) <= 3
