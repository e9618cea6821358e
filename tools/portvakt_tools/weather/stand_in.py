"""A loopback stand-in for MET Norway, with a made-up forecast, for the demo and for tests."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from portvakt_policies.vocabulary import Json

Reply = tuple[int, Mapping[str, str], bytes]
"""Status, headers and body."""


def made_up_forecast(now: datetime) -> Json:
    """Shaped like the real one: hourly for over two days, then six-hourly to the tenth."""
    start = now.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    series = []
    for ahead in range(240):
        moment = start + timedelta(hours=ahead)
        lengths = (1, 6) if ahead < 60 - start.hour % 6 else (6,) if moment.hour % 6 == 0 else ()
        warmth, wet = math.sin((moment.hour - 8) * math.pi / 12), 6 <= moment.hour < 12
        details = {
            "air_temperature": round(6 + 3 * warmth, 1),
            "wind_speed": round(5 + 2 * warmth, 1),
        }
        data: Json = {"instant": {"details": details}}
        for hours in lengths:
            data[f"next_{hours}_hours"] = {
                "summary": {"symbol_code": "lightrain" if wet else "cloudy"},
                "details": {"precipitation_amount": round(0.2 * hours * wet, 1)},
            }
        if lengths:
            series.append({"time": f"{moment:%Y-%m-%dT%H:%M:%SZ}", "data": data})
    return {"properties": {"meta": {"updated_at": series[0]["time"]}, "timeseries": series}}


def _made_up_reply(path: str, headers: Mapping[str, str]) -> Reply:
    expires = formatdate(time.time() + 1800, usegmt=True)
    body = json.dumps(made_up_forecast(datetime.now(UTC))).encode()
    return 200, {"Content-Type": "application/json", "Expires": expires}, body


@contextmanager
def serve(reply: Callable[[str, Mapping[str, str]], Reply] = _made_up_reply) -> Iterator[str]:
    """Yield a URL for PORTVAKT_MET_URL. `reply` is given each request's path and headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, headers, body = reply(self.path, dict(self.headers.items()))
            with suppress(ConnectionError):
                self.send_response_only(status)
                for name, value in {**headers, "Content-Length": str(len(body))}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
