"""A Kafka cluster of three nodes, each both broker and controller."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.testbed import kafka
from tests.testbed.ports import free_port


@contextmanager
def three_nodes(folder):
    kafka.require_jars()
    controllers = [f"127.0.0.1:{free_port()}" for _ in range(3)]

    def node(number):
        def adjust(settings):
            return settings | {
                "node.id": number,
                "listeners": f"{settings['advertised.listeners']},CONTROLLER://{controllers[number]}",
                "controller.quorum.voters": ",".join(f"{n}@{each}" for n, each in enumerate(controllers)),
                "offsets.topic.replication.factor": 3,
            }

        (own := folder / f"kafka-{number}").mkdir()
        return kafka.LocalKafka(own, ports[number], kafka.SHORT_LIVED, adjust)

    ports = [free_port() for _ in range(3)]
    with ThreadPoolExecutor(3) as threads:  # none is ready until a second one is there
        nodes = list(threads.map(node, range(3)))
        try:
            list(threads.map(kafka.LocalKafka.start, nodes))
            yield nodes
        finally:
            for each in nodes:
                each.stop()
