"""An OpenID Connect provider that we did not write (oidc-provider-mock), on loopback."""

import threading
import warnings
from datetime import timedelta
from urllib.parse import parse_qs, urlencode, urlsplit

import httpx2
from werkzeug.serving import WSGIRequestHandler, make_server

with warnings.catch_warnings(record=True):
    import oidc_provider_mock

_BACK = "http://127.0.0.1/back"


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class OidcProvider:
    """Use it in a `with`. Any client id and secret will do, and the client id is the audience."""

    def __init__(self):
        self.key_fetches = 0
        self.down = False
        self.answering = threading.Event()
        """Clear it, and requests hang."""
        self.answering.set()
        self.rotate()
        self._server = make_server("127.0.0.1", 0, self._serve, True, request_handler=_Quiet)
        self.issuer = f"http://127.0.0.1:{self._server.port}"
        self._http = httpx2.Client(base_url=self.issuer, trust_env=False, verify=False, timeout=30)

    def rotate(self, lifetime=3600):
        """Start again with a new signing key, and no users. Tokens last `lifetime` seconds."""
        self._app = oidc_provider_mock.app(access_token_max_age=timedelta(seconds=lifetime))

    def _serve(self, environ, start_response):
        self.answering.wait(30)
        if self.down:
            start_response("503 Service Unavailable", [])
            return []
        self.key_fetches += environ["PATH_INFO"] == "/jwks"
        return self._app(environ, start_response)

    def add_user(self, sub, **claims):
        self._http.put(f"/users/{sub}", json=claims).raise_for_status()

    def authorize(self, authorization_url, sub):
        """Sign in as the browser would. Returns where the provider sends it next."""
        return self._http.post(authorization_url, data={"sub": sub}).headers["location"]

    def jwt(self, sub, audience, **claims):
        """A JWT that the provider has signed, by the authorization code flow."""
        self.add_user(sub, **claims)
        query = {"client_id": audience, "redirect_uri": _BACK, "response_type": "code"}
        query["scope"] = "openid email profile"
        back = self.authorize(f"/oauth2/authorize?{urlencode(query)}", sub)
        form = {"grant_type": "authorization_code", "redirect_uri": _BACK}
        form |= {"code": parse_qs(urlsplit(back).query)["code"][0]}
        form |= {"client_id": audience, "client_secret": "any"}
        return self._http.post("/oauth2/token", data=form).raise_for_status().json()["id_token"]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._http.close()
        self._server.shutdown()
        self._server.server_close()
