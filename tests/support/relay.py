"""A network between a client and the tests' PostgreSQL, which can fail in the ways real ones do."""

import socket
import threading
from contextlib import suppress

# PostgreSQL's answer to COMMIT.
_COMMITTED = b"C\0\0\0\x0bCOMMIT\0"


class Relay:
    def __init__(self, postgres, url):
        self._port = postgres.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{postgres.port}/", f":{self._listener.getsockname()[1]}/")
        self._sockets = []
        self._flowing = threading.Event()
        self._flowing.set()
        self._mishap = None
        self.down = self.struck = False
        self.round_trips = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def fall_silent(self):
        self._flowing.clear()

    def mend(self):
        self.down = self.struck = False
        self._flowing.set()

    def cut(self, *, stay_down=False):
        self.down = stay_down
        while self._sockets:
            _close(self._sockets.pop())

    def lose_request(self, holding):
        """Cut the connection that next sends these bytes, before they arrive."""
        self._mishap = (True, holding, False)

    def lose_commit_reply(self, *, after=b"", stay_down=False):
        """Cut the connection that next commits, once it has sent `after`."""
        self._mishap = (False, after, stay_down)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self.down:
                    client.close()
                    continue
                server = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [client, server]
                doomed = threading.Event()
                for ends in ((client, server, True), (server, client, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=(*ends, doomed), daemon=True).start()

    def _pump(self, source, target, outward, doomed):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                self._flowing.wait()
                self.round_trips += outward
                if mishap := self._mishap:
                    loses_request, sign, stay_down = mishap
                    if outward and sign in data:
                        doomed.set()
                    if doomed.is_set() and (loses_request or _COMMITTED in data):
                        self._mishap, self.struck = None, True
                        if stay_down:
                            self.cut(stay_down=True)
                        break
                target.sendall(data)
        _close(source)
        _close(target)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _close(self._listener)
        self.cut()
        self.mend()


def _close(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
