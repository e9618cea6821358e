"""The server's log: one JSON object a line, on standard error."""

import json
import logging
import re
import sys
from datetime import UTC, datetime

# Our tokens and credentials, and JWTs. Nothing of ours logs one, but a library's error might.
_TOKEN = re.compile(r"\bpv[a-z]_[\w-]{20,}|\beyJ[\w-]+\.[\w-]+\.[\w-]*", re.ASCII)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {
            "time": when.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _TOKEN.sub("[token]", record.getMessage()),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = _TOKEN.sub("[token]", self.formatException(record.exc_info))
        return json.dumps(line)


def log_as_json() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("portvakt.team").setLevel(logging.INFO)
    # At INFO this one logs whole addresses, which may hold secrets.
    logging.getLogger("httpx2").setLevel(logging.WARNING)
    # It warns of every malformed request, and anyone can send those.
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
