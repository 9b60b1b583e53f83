"""HTTP servers on loopback that say what a test tells them to."""

import asyncio
import json
import time
from dataclasses import dataclass, field
from itertools import cycle

from aiohttp import web
from anyio.from_thread import start_blocking_portal

from tests.testbed.ports import free_port


class Server:
    def __init__(self, *script, tls=None):
        self.port, self.tls = free_port(), tls
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.port}"
        self.requests = []
        self.in_flight = self.most_in_flight = 0
        self.answers(*script)

    def answers(self, *script):
        """Give these in turn, over and over. A function is asked for each answer."""
        replies = cycle(script)
        self._script = script[0] if callable(script[0]) else lambda request: next(replies)

    def next_for(self, request):
        self.requests.append(request)
        return self._script(request)

    async def delay(self, http, reply):
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(reply.after)
        finally:
            self.in_flight -= 1
        if reply.hangs_up:
            http.transport.abort()

    def __enter__(self):
        self._loop = start_blocking_portal()
        self._portal = self._loop.__enter__()
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        self._loop.__exit__(*error)

    def start(self):
        self._portal.call(self._start)

    def stop(self):
        self._portal.call(self._runner.cleanup)

    async def _start(self):
        app = web.Application()
        app.add_routes([web.route("*", r"/{path:[\s\S]*}", self.respond)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(
            self._runner, "127.0.0.1", self.port, backlog=1024, reuse_address=True, ssl_context=self.tls
        ).start()


@dataclass
class Reply:
    body: object = field(default_factory=dict)
    status: int = 200
    after: float = 0
    hangs_up: bool = False
    headers: dict = field(default_factory=dict)


@dataclass
class Received:
    method: str
    path: str
    """As it was sent, query included."""
    headers: dict
    content: bytes
    at: float
    client: str | None = None
    """The name in its client certificate."""

    @property
    def json(self):
        return json.loads(self.content)


class Api(Server):
    """A tenant's own HTTP API, or its webhook receiver."""

    def __init__(self, tls=None):
        super().__init__(Reply(), tls=tls)

    async def respond(self, http):
        headers = {name.lower(): value for name, value in http.headers.items()}
        client = (shown := http.get_extra_info("peercert")) and shown["subject"][0][0][1]
        request = Received(http.method, http.raw_path, headers, await http.read(), time.monotonic(), client)
        reply = said if isinstance(said := self.next_for(request), Reply) else Reply(said)
        await self.delay(http, reply)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        return web.Response(body=body, status=reply.status, headers=reply.headers, content_type="application/json")
