"""The embedded set-up has no topics, so the log keeps what shows a restore of the store and recovers from it.

Beside the decision records, the table `published` has each trip and reset, each job's end, each call to a model that
has a price, and snapshots of the waiting flows that no record describes. In a log that several stores may share, it
also says which records are this store's.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from airlock.adapters.decision_log.decisions import DecisionLog
from airlock.domain.alert import Alert
from airlock.domain.clock import to_micros
from airlock.domain.codec import encode
from airlock.domain.flow import FORMAT
from airlock.domain.message import Channel, Message
from airlock.domain.snapshot import HISTORY_CHANNELS, Snapshots

_NEWEST = 200
_PAGE = 5_000
_SINCE = "at >= fromUnixTimestamp64Micro({since:Int64})"
_COLUMNS = {
    "store": "Int64",
    **dict.fromkeys(("channel", "tenant"), "String"),
    "at": "DateTime64(6, 'UTC')",
    **dict.fromkeys(("dfid", "body"), "String"),
}


class LogHistory:
    has_snapshots = False

    def __init__(self, log: DecisionLog, store_id: Callable[[], int], *, is_shared: bool) -> None:
        self._log = log
        self._store_id = store_id
        self._is_shared = is_shared

    def keep(self, messages: Sequence[Message]) -> None:
        """What recovery needs of these is on disk when this returns."""
        if rows := [(m.channel, *row) for m in messages for row in self._rows_of(m)]:
            store = self._store_id()
            cells = [(store, channel, tenant, to_micros(at), dfid, body) for channel, tenant, at, dfid, body in rows]
            types = list(_COLUMNS.values())
            self._log.using(lambda client: client.insert("published", cells, list(_COLUMNS), column_type_names=types))

    def _rows_of(self, message: Message) -> Iterator[tuple[str, datetime, str, bytes]]:
        if message.channel is Channel.DECISIONS and self._is_shared:
            yield message.tenant, message.record().at, message.key, b""
        elif message.channel is Channel.RECOVERY:
            copies = message.decoded_as(Snapshots)  # one row for each, so that a flow can be erased
            for each in copies.flows:
                yield each.flow.tenant, each.at, each.flow.dfid, encode(Snapshots(FORMAT, (each,)))
            for call in copies.calls:
                yield call.tenant, call.at, call.dfid, encode(Snapshots(FORMAT, calls=(call,)))
        elif message.channel is Channel.ALERTS:
            alert = message.decoded_as(Alert)
            if alert.changes_a_breaker or alert.kind == "job.done":
                # A monitor's group may name a person, and erasure does not look for it here.
                yield alert.tenant, alert.at, "", encode(replace(alert, group=None))

    def newest(self, since: datetime) -> Generator[list[Message]]:
        for channel in HISTORY_CHANNELS:
            start = f"SELECT min(at) FROM (SELECT at FROM ({self._select(channel)}) ORDER BY at DESC LIMIT {_NEWEST})"
            sql = f"SELECT tenant, dfid, body FROM ({self._select(channel)}) WHERE at >= ({start}) LIMIT {_PAGE}"
            rows = self._log.query(sql, since=to_micros(since), store=self._store_id())
            yield [Message(channel, tenant, dfid, body.encode()) for tenant, dfid, body in rows]

    def expired(self, since: datetime) -> list[str]:
        return []

    def read(self, channel: Channel, since: datetime) -> Generator[list[Message]]:
        sql = f"""
            SELECT tenant, dfid, body, toUnixTimestamp64Micro(at) AS micros, tie FROM ({self._select(channel)})
            WHERE (micros, dfid, tie) > ({{since:Int64}}, {{dfid:String}}, {{tie:UInt64}})
            ORDER BY at, dfid, tie LIMIT {_PAGE}
        """
        after = {"since": to_micros(since), "dfid": "", "tie": 0}
        while channel in HISTORY_CHANNELS and (rows := self._log.query(sql, None, store=self._store_id(), **after)):
            yield [Message(channel, tenant, dfid, body.encode()) for tenant, dfid, body, *_ in rows]
            after = {"since": rows[-1][3], "dfid": rows[-1][1], "tie": rows[-1][4]}

    def unread(self, channel: Channel, since: datetime) -> Generator[list[Message]]:
        yield from ()

    def _select(self, channel: Channel) -> str:
        """This store's messages of one channel. `tie` orders those of one flow and one time."""
        own = " AND store = {store:Int64}" if self._is_shared else ""
        published = f"FROM published WHERE channel = '{channel}' AND {_SINCE}{own}"
        if channel is not Channel.DECISIONS:
            return f"SELECT tenant, dfid, at, body, cityHash64(body) AS tie {published}"
        own = f" AND (dfid, at) IN (SELECT dfid, at {published})" if self._is_shared else ""
        return f"SELECT tenant, dfid, at, record AS body, seq AS tie FROM decisions WHERE {_SINCE}{own}"
