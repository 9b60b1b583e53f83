"""`airlock serve`."""

import asyncio
import gc
import signal

import prometheus_client
import structlog

from airlock.app import CONSOLE, SERVICES, App, refuse_unsafe_mix
from airlock.cli import logs
from airlock.cli.connection import apply_loaded, named_contracts
from airlock.console import server
from airlock.console.routes import routes
from airlock.contract.problems import unknown
from airlock.flow.errors import UsageError
from airlock.flow.status import Stage
from airlock.settings import Settings

log = structlog.get_logger()


async def serve_until_stopped(settings: Settings, named: list[str]) -> None:
    logs.for_a_server(settings.log_level)
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    for name in named:
        if name not in SERVICES:
            raise UsageError(unknown("service", name, SERVICES))
    services = [name for name in SERVICES if name in named or not named]
    refuse_unsafe_mix(settings, services)
    loaded = named_contracts(settings)
    stop = asyncio.Event()
    for each in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(each, stop.set)

    app = App(settings)
    with server.listen(settings.port) as listener:
        url = "http://{}:{}".format(*listener.getsockname())
        if CONSOLE in services:
            app.lock_state()
        if CONSOLE in services or Stage.MONITOR in services:
            await asyncio.to_thread(app.log.open)
        async with app.running([stage for stage in Stage if stage in services], serve=True) as operations:
            if loaded:
                await apply_loaded(operations, loaded)
            for tenant in (await operations.setup()).tenants:
                await asyncio.to_thread(app.catalog.tenant, tenant)  # so that its counters start at zero
            api = None
            if CONSOLE in services:
                keys = {"operator": app.state.key("operator")} | ({"AIRLOCK_KEY": settings.key} if settings.key else {})
                api = routes(operations, keys, settings.tenant)
                app.state.announce(url)
            async with server.serving(server.http_app(app.runner.health, app.scrape, api), listener):
                gc.freeze()  # what has been loaded by now stays, so collections need not walk it
                log.info("serving", url=url, services=services)
                await stop.wait()
    log.info("stopped")
