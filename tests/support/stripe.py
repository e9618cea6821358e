"""A stateful fake of Stripe's refunds, written from its documentation. It is not Stripe."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

KEY = "sk_test_fake"


def _error(status, message, kind="invalid_request_error"):
    return status, {"error": {"type": kind, "message": message}}


class FakeStripe:
    def __init__(self):
        self.payments = {}
        self.refunds = []
        self.requests = []
        self.status = "succeeded"
        self.mishap = None
        """For the next refund: `lose-reply`, `500-after`, `500-before`, `429`, or a function."""
        self._replies = {}
        self._lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stripe = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {"STRIPE_API_KEY": KEY}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def pay(self, payment, amount, currency="usd"):
        self.payments[payment] = (amount, currency)

    def refund(self, payment, amount, *, age=0, status=None, metadata=None):
        is_intent = payment.startswith("pi_")
        refund = {
            "object": "refund",
            "id": f"re_{len(self.refunds)}",
            "amount": amount,
            "currency": self.payments[payment][1],
            "charge": payment.replace("pi_", "ch_of_"),
            "payment_intent": payment if is_intent else None,
            "created": int(time.time() - age),
            "status": status or self.status,
            "metadata": metadata or {},
        }
        self.refunds.append(refund)
        return refund

    def answer(self, method, path, values, headers):
        with self._lock:
            self.requests.append((method, path, values, dict(headers)))
            if headers["Authorization"] != f"Bearer {KEY}":
                return _error(401, "Invalid API Key provided")
            if path == "/v1/refunds":
                if method == "GET":
                    return self._list(values)
                return self._create(values, headers["Idempotency-Key"])
            _, _, kind, payment = path.split("/")
            if payment not in self.payments:
                return _error(404, f"No such payment: {payment}")
            amount, currency = self.payments[payment]
            paid = {"charges": "amount_captured", "payment_intents": "amount_received"}[kind]
            return 200, {"object": kind[:-1], "id": payment, paid: amount, "currency": currency}

    def _matching(self, values):
        return [
            refund
            for refund in reversed(self.refunds)
            if all(refund[key] == values[key] for key in {"charge", "payment_intent"} & set(values))
            and refund["created"] >= int(values.get("created[gte]", 0))
        ]

    def _list(self, values):
        found, limit = self._matching(values), int(values.get("limit", 10))
        if after := values.get("starting_after"):
            found = found[[refund["id"] for refund in found].index(after) + 1 :]
        page = {"data": found[:limit], "has_more": len(found) > limit}
        return 200, {"object": "list", "url": "/v1/refunds", **page}

    def _create(self, values, key):
        if key in self._replies:
            first, reply = self._replies[key]
            return reply if first == values else _error(400, "Key reused", "idempotency_error")
        mishap, self.mishap = self.mishap, None
        if callable(mishap):
            mishap()
        if mishap == "429":
            return _error(429, "Too many requests")
        payment, amount = values.get("charge") or values["payment_intent"], int(values["amount"])
        live = [
            one for one in self._matching(values) if one["status"] not in ("failed", "canceled")
        ]
        if amount + sum(refund["amount"] for refund in live) > self.payments[payment][0]:
            return _error(400, "Refund amount is greater than unrefunded amount on charge")
        reply = _error(500, "Something went wrong", "api_error")
        if mishap != "500-before":
            metadata = {k[9:-1]: v for k, v in values.items() if k.startswith("metadata[")}
            refund = self.refund(payment, amount, metadata=metadata)
            reply = reply if mishap == "500-after" else (200, refund)
        self._replies[key] = (values, reply)
        return None if mishap == "lose-reply" else reply


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        values = dict(parse_qsl(form or url.query))
        if reply := self.server.stripe.answer(self.command, url.path, values, self.headers):
            body = json.dumps(reply[1]).encode()
            self.send_response(reply[0])
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass
