"""A bad network between a client and the tests' PostgreSQL."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, url):
        self._port = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._clients, self._servers = [], []
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")
        self.refusing = self.frozen = False
        self.drops = lambda sent: False
        """Whether the connection drops in place of the answer to this."""
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, *, server_knows=True):
        for end in [*self._clients, *(self._servers if server_knows else ())]:
            _end(end)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self.refusing:
                    client.close()
                    continue
                server, doomed = socket.create_connection(("127.0.0.1", self._port)), threading.Event()
                self._clients.append(client)
                self._servers.append(server)
                for pump in (self._ask, self._answer):
                    threading.Thread(target=pump, args=(client, server, doomed), daemon=True).start()

    def _ask(self, client, server, doomed):
        with suppress(OSError):
            while data := client.recv(65536):
                if self.drops(data):
                    doomed.set()
                if not self.frozen:
                    server.sendall(data)

    def _answer(self, client, server, doomed):
        with suppress(OSError):
            while (data := server.recv(65536)) and not doomed.is_set():
                client.sendall(data)
        _end(client)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        for end in (self._listener, *self._clients, *self._servers):
            _end(end)
            end.close()


def _end(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
