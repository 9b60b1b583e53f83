"""Each service's HTTP ports: health and metrics."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import uvicorn
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from airlock.console.requests import answer
from airlock.domain.errors import UsageError
from airlock.runtime.health import Health
from airlock.runtime.scrape import Scrape

_FINISH_WITHIN = 5


def http_app(health: Health, scrape: Scrape) -> FastAPI:
    # Its own telemetry would export URLs and request bodies, which hold searches, events and sign-in tokens.
    app = FastAPI(title="Airlock", openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    app.state.admit_scraper = None  # the console's port sets one, since people and publishers reach it too

    @app.get("/healthz")
    async def alive() -> Response:
        stalled = health.stalled()
        return answer({"stalled": stalled}, 503 if stalled else 200)

    @app.get("/readyz")
    async def ready() -> Response:
        # Names only: this route is open, and an outage's text may name hosts and users.
        waiting = sorted({*health.stalled(), *health.outages})
        return answer({"waiting": waiting}, 503 if waiting else 200)

    @app.get("/metrics")
    async def exposition(request: Request) -> Response:
        if app.state.admit_scraper:
            await app.state.admit_scraper(request)
        return Response(await scrape.exposition(), media_type=CONTENT_TYPE_LATEST)

    return app


def listen(host: str, port: int, flag: str = "--port") -> socket.socket:
    """Take the port before any work starts, so that a clash is a clean refusal."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise UsageError(
            f"cannot listen on port {port} of {host} ({error.strerror}); choose another with {flag}"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms for an ack
    return listener


def url_of(listener: socket.socket) -> str:
    """The address at which this machine reaches the listener."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = asyncio.Event()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the caller, which has consumers to stop as well."""
        yield

    async def main_loop(self) -> None:
        """Uvicorn's own loop wakes ten times a second to see whether it should stop."""
        while not self.stopping.is_set():
            await self.on_tick(0)  # for the Date header
            with suppress(TimeoutError):
                async with asyncio.timeout(5):
                    await self.stopping.wait()


@asynccontextmanager
async def serving(app: FastAPI, listener: socket.socket) -> AsyncIterator[None]:
    config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none")
    config.timeout_graceful_shutdown = _FINISH_WITHIN
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.stopping.set()
        await task
