"""`topic` actions: at least once, keyed by DFID."""

from functools import partial

from airlock.bus.base import Bus, NotSent
from airlock.contract.run_spec import is_topic
from airlock.contract.secrets import Address
from airlock.executor.targets.results import NotTaken, Result, Taken, Unclear, body_of
from airlock.flow.claim import Target
from airlock.flow.errors import Unavailable, UsageError
from airlock.flow.flow import Flow
from airlock.runner.gathering import Gathering


class Topics:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._batches: dict[str, Gathering[Flow, Result]] = {}

    async def publish(self, flow: Flow, target: Target) -> Result:
        try:
            topic = Address(target.address).resolve().strip()
        except UsageError as error:
            return NotTaken(str(error))
        if not is_topic(topic):
            return NotTaken(f"{target.address} is not the name of a topic")
        if topic not in self._batches:
            self._batches[topic] = Gathering(partial(self._publish_all, topic))
        return await self._batches[topic].ask(flow)

    async def _publish_all(self, topic: str, flows: list[Flow]) -> list[Result]:
        result: Result
        try:
            result = Taken(f"it is in {await self._bus.publish(topic, [(flow.dfid, body_of(flow)) for flow in flows])}")
        except NotSent as error:
            result = NotTaken(str(error))
        except Unavailable as outage:
            result = Unclear(str(outage))
        return [result] * len(flows)
