"""An HTTPS proxy on loopback that sends each request to the next of several servers."""

import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import urlsplit

from tests.testbed.ports import free_port

_NOT_PASSED_ON = ("connection", "transfer-encoding", "content-length")


class Proxy(ThreadingHTTPServer):
    def __init__(self, tls):
        super().__init__(("127.0.0.1", free_port()), _Forwarder)
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.targets = []
        """The servers' URLs. They are added later, since a console must first be told the proxy's."""
        self.served = []
        """For each request, its path and the server that got it."""
        self._turns = count()

    def target_for(self, path):
        target = self.targets[next(self._turns) % len(self.targets)]
        self.served.append((urlsplit(path).path, target))
        return urlsplit(target).netloc

    def handle_error(self, *_):
        """Browsers hang up on connections that they opened in advance."""


class _Forwarder(BaseHTTPRequestHandler):
    """It sends no X-Forwarded-Proto, which a console with a public address must not need."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            with closing(HTTPConnection(self.server.target_for(self.path), timeout=120)) as target:
                target.request(self.command, self.path, body or None, dict(self.headers))
                answer = target.getresponse()
                content = answer.read()
        except OSError:
            self.send_error(502)
            return
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in _NOT_PASSED_ON:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = forward  # noqa: N815

    def log_message(self, *_):
        pass


@contextmanager
def https_proxy(authority):
    with Proxy(authority.server_context()) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
