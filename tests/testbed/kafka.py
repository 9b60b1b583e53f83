"""Apache Kafka: one KRaft node that is both broker and controller."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from tests.testbed import TOOLS, Missing, containers
from tests.testbed.ports import free_port
from tests.testbed.program import Program, run

IMAGE = "apache/kafka:4.1.2"  # the release in pom.xml
JARS = TOOLS / "kafka"
FETCHED = JARS / "pom.xml"  # copied here after the last jar, so it marks a complete folder

_CLUSTER_ID = "YWlybG9jay10ZXN0LWJlZA"
_STARTED = "Kafka Server started"
SHORT_LIVED = ["-XX:TieredStopAtLevel=1"]
"""For tests, where the optimising compiler would take more CPU than it saves. Benchmarks leave it on."""
_JVM_OPTIONS = [
    "-Xms128m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",  # a killed JVM would leave its counters file behind
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",  # prints _STARTED
]


@contextmanager
def kafka(local=False, options=()):
    """Yield a broker with `bootstrap` and `pid`. A local one also has `stop()` and `start()`."""
    port = free_port()
    if not local and containers.engine_answers():
        with _container(port):
            yield SimpleNamespace(bootstrap=f"127.0.0.1:{port}", pid=None)
        return
    require_jars()
    with TemporaryDirectory(prefix="airlock-kafka-") as folder, LocalKafka(Path(folder), port, options) as broker:
        yield broker


def require_jars():
    if not (shutil.which("java") and FETCHED.exists()):
        raise Missing("Kafka: install Java 17 or later and Maven, then run python -m tests.testbed.fetch")


class LocalKafka(Program):
    def __init__(self, folder, port, options=(), adjust=dict, formatting=()):
        """`adjust` turns the usual settings into this broker's, and `formatting` adds to the storage tool's flags."""
        self.bootstrap = f"127.0.0.1:{port}"
        settings = adjust(_settings(self.bootstrap, self.bootstrap, f"127.0.0.1:{free_port()}"))
        settings["log.dirs"] = folder / "data"
        properties = folder / "server.properties"
        properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        # Compression libraries unpack themselves into java.io.tmpdir, and a killed JVM leaves them there.
        java = ["java", *_JVM_OPTIONS, *options, f"-Djava.io.tmpdir={folder}", "-cp", JARS / "*"]
        run([*java, "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", properties, *formatting])
        super().__init__("Kafka", [*java, "kafka.Kafka", properties], folder)

    def ready(self):
        return _STARTED in self.output()


def _container(port):
    # The broker also calls itself at its advertised address, so the port is the same inside and out.
    settings = _settings(f"0.0.0.0:{port}", f"127.0.0.1:{port}", "127.0.0.1:9093")
    env = {f"KAFKA_{name.upper().replace('.', '_')}": str(value) for name, value in settings.items()}
    env |= {"CLUSTER_ID": _CLUSTER_ID, "KAFKA_HEAP_OPTS": "-Xms128m -Xmx512m"}
    return containers.container(IMAGE, {port: port}, lambda server: _STARTED in containers.output(server), env=env)


def _settings(listener, advertised, controller):
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "listeners": f"PLAINTEXT://{listener},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://{advertised}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{controller}",
        "auto.create.topics.enable": "false",
        "offsets.topic.num.partitions": 2,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.num.partitions": 2,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        # A killed broker cannot register again until its old session has run out.
        "broker.session.timeout.ms": 4000,
        "broker.heartbeat.interval.ms": 500,
        "log.cleaner.dedupe.buffer.size": 8 * 2**20,  # the default takes a quarter of the heap
    }
