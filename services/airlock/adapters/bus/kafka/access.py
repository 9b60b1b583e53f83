"""Whether topics exist, and whether this user may read or write them. Asking creates none."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from aiokafka.client import AIOKafkaClient
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError, UnknownTopicOrPartitionError, for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.types import Array, Boolean, Int16, Int32, Schema, String

from airlock.adapters.bus.kafka.brokers import Brokers
from airlock.domain.errors import Unavailable

Operation = Literal["Read", "Write"]

_BITS: dict[Operation, int] = {"Read": 1 << 3, "Write": 1 << 4}
_NOT_TOLD = -(2**31)
_TEXT = String("utf-8")


class TopicAccess(NamedTuple):
    error: int
    operations: int

    @property
    def is_missing(self) -> bool:
        return bool(self.error == UnknownTopicOrPartitionError.errno)

    def fault(self, operation: Operation) -> str | None:
        if self.is_missing:
            return "Kafka has no such topic"
        if self.error and self.error != TopicAuthorizationFailedError.errno:
            return f"Kafka answered {for_code(self.error).__name__}"
        if self.error or (self.operations != _NOT_TOLD and not self.operations & _BITS[operation]):
            return f"the user in AIRLOCK_KAFKA needs the ACL {operation} on it"
        return None


async def access_to(brokers: Brokers, topics: Collection[str], seconds: int) -> dict[str, TopicAccess]:
    """Raises Unavailable."""
    client = AIOKafkaClient(**brokers.for_aiokafka(), request_timeout_ms=1_000 * seconds)
    try:
        await client.bootstrap()
        try:
            response = await client.send(client.get_random_node(), _MetadataRequest(list(topics)))
        except NotImplementedError:  # how the client says that the broker lacks this version
            older = MetadataRequest(list(topics), allow_auto_topic_creation=False)
            response = await client.send(client.get_random_node(), older)
            return {name: TopicAccess(error, _NOT_TOLD) for error, name, *_ in response.topics}
    except KafkaError as error:
        raise Unavailable(f"Kafka at {brokers} failed: {await brokers.explain(error)}") from None
    finally:
        await client.close()
    return {name: TopicAccess(error, operations) for error, name, _, _, operations in response.topics}


# aiokafka stops at version 5 of Metadata. Version 8 (KIP-430) is the first that says what the user may do.
class _Response(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 8
    _PARTITIONS = Array(
        ("error_code", Int16),
        *((name, Int32) for name in ("partition", "leader", "leader_epoch")),
        *((name, Array(Int32)) for name in ("replicas", "isr", "offline_replicas")),
    )
    _TOPICS = Array(
        ("error_code", Int16),
        ("topic", _TEXT),
        ("is_internal", Boolean),
        ("partitions", _PARTITIONS),
        ("topic_authorized_operations", Int32),
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", Array(("node_id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT))),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", _TOPICS),
        ("cluster_authorized_operations", Int32),
    )


class _Struct(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 8, _Response
    SCHEMA = Schema(
        ("topics", Array(_TEXT)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
    )


class _MetadataRequest(Request[_Struct]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, request_struct_class: type[_Struct]) -> _Struct:
        return request_struct_class(
            topics=self._topics,
            allow_auto_topic_creation=False,
            include_cluster_authorized_operations=False,
            include_topic_authorized_operations=True,
        )
