"""The store's tables. Times are microseconds since 1970, UTC."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text, text

metadata = MetaData()

_KEY = Text().with_variant(Text(collation="C"), "postgresql")
_ID = BigInteger().with_variant(Integer(), "sqlite")
_HAS_DUE = text("due_at IS NOT NULL")
_HAS_LINE = text("line IS NOT NULL")
_HAS_RANK = text("rank IS NOT NULL")
_HAS_NEAR_KEY = text("near_key IS NOT NULL")
_HAS_REVERSAL = text("reversal IS NOT NULL")
_IS_UNSPELT = text("is_spelt IS NULL")
_IS_BEHIND = text("behind IS NOT NULL")
_WAS_REVIEWED = text("state > 0")
_HAS_DFID = text("dfid IS NOT NULL")
_HAS_FAILED = text("failure IS NOT NULL")
_HAS_JOB = text("job IS NOT NULL")
_IS_UNENDED = text("ended_at IS NULL")

revisions = Table(
    "revisions",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("bundle", LargeBinary, nullable=False),
    Column("applied_at", BigInteger, nullable=False),
    Column("applied_by", Text),
    Column("note", Text),
    Column("learned", Text),
)

flows = Table(
    "flows",
    metadata,
    Column("dfid", _KEY, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("seen_at", BigInteger, nullable=False),  # its arrival
    Column("turn", Integer, nullable=False),
    Column("seq", Integer, nullable=False),
    Column("status", Text),
    Column("reason", Text),
    Column("decided_by", Text),
    Column("at", BigInteger),
    Column("agent", Text),  # that accepted it
    Column("job", Text),
    Column("job_row", Integer),  # null for a child flow
    Index("flows_by_tenant", "tenant", "seen_at"),
    Index("flows_by_job", "tenant", "job", "job_row", sqlite_where=_HAS_JOB, postgresql_where=_HAS_JOB),
)

once_keys = Table(
    "once_keys",
    metadata,
    Column("once_key", _KEY, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("dfid", _KEY, nullable=False),
    Column("at", BigInteger, nullable=False),
    # The next two are null where they equal once_key.
    Column("same_key", _KEY),  # of the value's standard spelling
    Column("near_key", _KEY),  # of that, without surrounding spaces and leading zeros
    Column("reversed_by", _KEY),  # set in the row "reversed DFID", which stands in for a key that a reversal freed
    Column("is_spelt", Boolean),  # whether same_key and near_key are known; null until that has been tried
    Column("is_exact", Boolean),  # null if the key may have been made from rounded numbers
    Index("once_keys_unspelt", "tenant", "at", "once_key", sqlite_where=_IS_UNSPELT, postgresql_where=_IS_UNSPELT),
    Index("once_keys_by_near_key", "near_key", sqlite_where=_HAS_NEAR_KEY, postgresql_where=_HAS_NEAR_KEY),
    sqlite_with_rowid=False,
)

waiting = Table(
    "waiting",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("queue", Text, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("agent", Text),
    Column("dfid", _KEY),  # null in a row that holds a whole batch
    Column("since", BigInteger, nullable=False),
    Column("due_at", BigInteger),  # null until something releases it; the lease's end while it has an owner
    Column("owner", Text),
    Column("body", LargeBinary, nullable=False),
    Column("line", Text),  # TENANT/AGENT/ACTION for a slow action, STAGE/TENANT for a retry
    # The next four are for the review queue.
    Column("reason", Text),
    Column("action", Text),
    Column("cause", Text),  # the check or rule that stopped it; in other queues see `park` and `put_off`
    Column("escalated_at", BigInteger),  # for the first time
    Column("rank", Double),  # its stakes, negated: the lowest is offered first
    Column("behind", _KEY),  # the order key, the lock or the credit that it waits for
    Column("position", BigInteger),  # among those that wait for the same; the lowest is woken first
    Column("job", Text),  # such a row has its flow's `reason` in every queue
    Column("failure", Text),  # why a job's flow is dead or escalated; see domain/causes.py
    Index(
        "waiting_by_failure",
        *("tenant", "job", "reason", "failure", "id"),
        sqlite_where=_HAS_FAILED,
        postgresql_where=_HAS_FAILED,
    ),
    Index("waiting_by_job", "tenant", "job", "queue", "id", sqlite_where=_HAS_JOB, postgresql_where=_HAS_JOB),
    Index("waiting_behind", "behind", "position", sqlite_where=_IS_BEHIND, postgresql_where=_IS_BEHIND),
    Index(
        "waiting_by_rank", "tenant", "rank", "escalated_at", "id", sqlite_where=_HAS_RANK, postgresql_where=_HAS_RANK
    ),
    Index("waiting_by_line", "line", "due_at", "id", sqlite_where=_HAS_LINE, postgresql_where=_HAS_LINE),
    Index("waiting_due", "queue", "tenant", "due_at", "id", sqlite_where=_HAS_DUE, postgresql_where=_HAS_DUE),
    Index("waiting_by_agent", "queue", "tenant", "agent"),
    Index("waiting_by_dfid", "dfid", sqlite_where=_HAS_DFID, postgresql_where=_HAS_DFID),
    sqlite_autoincrement=True,  # an id is never used twice, so a late delete cannot hit another row
)

order_keys = Table(  # a row for each flow that has an order key and no final status
    "order_keys",
    metadata,
    Column("order_key", _KEY, primary_key=True),
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("dfid", _KEY, primary_key=True),
    Column("state", Integer, nullable=False),  # see order.py
    Column("overtaken_by", Text),
    Column("is_child", Boolean),
    Index("order_keys_reviewed", "order_key", sqlite_where=_WAS_REVIEWED, postgresql_where=_WAS_REVIEWED),
    sqlite_with_rowid=False,
)

locks = Table(
    "locks",
    metadata,
    Column("lock_key", _KEY, primary_key=True),
    Column("dfid", _KEY, primary_key=True),
    Column("is_exclusive", Boolean, nullable=False),
    Column("released", BigInteger),  # the tenant's version at which it was; null while its act goes on
    Column("until", BigInteger),  # once it is released: when it ends
    Column("lingers", Boolean),  # whether that is later than its release, because the outcome is unknown
    sqlite_with_rowid=False,
)

lock_versions = Table(  # counts each tenant's releases, and is locked by whoever takes or releases one of its locks
    "lock_versions",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("version", BigInteger, nullable=False),
)

breakers = Table(
    "breakers",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("handles", Text, nullable=False),  # JSON: its event types
    Column("state", Text, nullable=False),
    Column("changed_at", BigInteger),
    Column("changed_by", Text),
    Column("detail", Text),
    Column("monitor", Text),
    Column("value", Double),
    Column("threshold", Double),
    Column("trip", Text),  # while it is open, the id of that alert
    Column("breach", Text),  # JSON
    Column("owner", Text),
    Column("changed_key", Text),
)

group_breakers = Table(  # a row for each group that is open, or was reset within a monitor's window
    "group_breakers",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("group_key", _KEY, primary_key=True),
    Column("state", Text, nullable=False),
    Column("changed_at", BigInteger),
    Column("changed_by", Text),
    Column("detail", Text),
    Column("monitor", Text),
    Column("value", Double),
    Column("threshold", Double),
    Column("trip", Text),
    Column("breach", Text),
    Column("ends_with_agent", Boolean),  # the agent was stopped in its place, so the agent's reset frees it too
    Column("changed_key", Text),
)

watches = Table(
    "watches",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("newest", BigInteger, nullable=False),  # the time of the newest record that its monitors count
    Column("owed_since", BigInteger),  # the oldest record that no evaluation has started on
    Column("taken_since", BigInteger),  # the oldest record in an unfinished evaluation
    Column("recheck_at", BigInteger),  # when to evaluate even with no new record
    Column("not_before", BigInteger, nullable=False),  # the end of a lease, or of the pause after a fault
    Column("slack", BigInteger, nullable=False),  # for how long agents nearer to a threshold may go first
    Column("slack_used", BigInteger, nullable=False),  # how much of that the pending records have used
    Column("seconds", Double, nullable=False),  # how long the last evaluation took
    Column("observations", Text, nullable=False),  # JSON
    Column("fault", Text),
    Column("curves", Text),  # JSON
    Column("unsettled_at", BigInteger),  # the time of its newest record of an action that only may have taken effect
)

watermarks = Table(
    "watermarks",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("part", Integer, primary_key=True),  # a partition of its decisions topic
    Column("at", BigInteger, nullable=False),
)

unmonitored = Table(  # the agents for which `monitor.unavailable` has been raised
    "blind_spots",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("agent", Text, primary_key=True),  # empty for all of the tenant's
)

credits = Table(  # a row for each agent whose effects wait for its monitors, which every claim of that agent locks
    "credits",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("agent", Text, primary_key=True),  # with a suffix in the second row, which is for its workflows
    Column("revision", Integer, nullable=False),  # the latest that a claim has come with, which gave the next two
    Column("first", Integer, nullable=False),
    Column("most", Integer, nullable=False),
    Column("epoch", Integer, nullable=False),  # counts the times that the allowance has started again
    Column("allowance", Integer, nullable=False),
    Column("used", Integer, nullable=False),  # the number of its rows in `unchecked`
    Column("claimed_at", BigInteger, nullable=False),  # when a flow last took credit
    Column("admits_until", BigInteger),  # while a monitor is in doubt: the last arrival that may be claimed
)

unchecked = Table(  # a row for each claim that took credit, until the monitors have evaluated its effect
    "unchecked",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("dfid", _KEY, primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),  # of its last record before the claim
    Column("epoch", Integer, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("is_logged", Boolean, nullable=False),
    Column("published_by", BigInteger),  # for an overdue record: a time by which it had left the outbox
    sqlite_with_rowid=False,
)

releases = Table(  # not used, but the first release's services cannot trip a breaker without it during an upgrade
    "releases",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("wave", Text, nullable=False),
    Column("at", BigInteger, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("entry", Text, nullable=False),  # JSON
    Index("audit_by_time", "at"),
)

spending = Table(
    "spending",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("day", Integer, primary_key=True),  # since 1970, UTC
    Column("nano_usd", BigInteger, nullable=False),  # settled; what is reserved is in `calls`
    Column("alerted_limit", BigInteger),
)

calls = Table(
    "calls",
    metadata,
    Column("dfid", _KEY, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("day", Integer, nullable=False),
    Column("settled", Integer, nullable=False),
    Column("nano_usd", BigInteger, nullable=False),
    Column("sample", Text, nullable=False),  # JSON: the answer or, until one comes, a record of its loss
    Index("calls_by_day", "settled", "day", "tenant"),
)

answers = Table(
    "answers",
    metadata,
    Column("dfid", _KEY, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("digest", Text, nullable=False),  # of the event that the person saw
    Column("review", Text, nullable=False),  # JSON
    Column("approval", Text),  # JSON: the proposal that they asked for
)

cap_totals = Table(
    "cap_totals",
    metadata,
    Column("cap_key", _KEY, primary_key=True),  # a digest of tenant, agent, cap and the value of its `by`
    Column("total", Text, nullable=False),  # of its rows in cap_charges
    Column("tenant", Text, nullable=False),
    Column("used_at", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

cap_charges = Table(
    "cap_charges",
    metadata,
    Column("cap_key", _KEY, primary_key=True),
    Column("at", BigInteger, primary_key=True),
    Column("dfid", _KEY, primary_key=True),
    Column("amount", Text, nullable=False),
    Column("is_exact", Boolean),  # null if cap_key may have been made from rounded numbers
    sqlite_with_rowid=False,
)

keys = Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("hash", _KEY, nullable=False),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("tenant", Text),  # null for every tenant
    Column("created_at", BigInteger, nullable=False),
    Column("revoked_at", BigInteger),
    Column("on_behalf", Boolean),
    Column("sponsor", Text),
    Index("keys_by_hash", "hash", unique=True),
)

sessions = Table(
    "sessions",
    metadata,
    Column("hash", _KEY, primary_key=True),
    Column("key_hash", _KEY, nullable=False),  # empty for someone who signed in through OpenID Connect
    Column("name", Text, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
    Column("groups", Text),  # JSON: such a person's groups at the provider
    Column("groups_at", BigInteger),  # when the provider last gave them
    Column("tokens", Text),  # with which it is asked again; encrypted with the session's token
    Column("asking_until", BigInteger),  # the lease of the request that is asking it
)

people = Table(  # everyone who has signed in through OpenID Connect
    "people",
    metadata,
    Column("subject", _KEY, primary_key=True),  # the provider's issuer, and its id for the person
    Column("name", Text, nullable=False),
    Column("folded_name", _KEY, nullable=False),
    Index("people_by_name", "folded_name", unique=True),
)

submissions = Table(  # forms that were sent in the last few minutes
    "submissions",
    metadata,
    Column("id", _KEY, primary_key=True),
    Column("outcome", Text),  # JSON; null while the form is being worked on
    Column("expires_at", BigInteger, nullable=False),
)

review_reservations = Table(
    "review_reservations",
    metadata,
    Column("dfid", _KEY, primary_key=True),
    Column("holder", Text, nullable=False),  # a browser's session
    Column("name", Text, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
)

review_skips = Table(
    "review_skips",
    metadata,
    Column("holder", _KEY, primary_key=True),
    Column("dfid", _KEY, primary_key=True),
    Column("expires_at", BigInteger, nullable=False),
)

verdicts = Table(
    "verdicts",
    metadata,
    Column("dfid", _KEY, primary_key=True),
    Column("slot", Text, primary_key=True),  # makes two verdicts at once conflict
    Column("tenant", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("occasion", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("reviewer", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("seconds", Double),
    Column("proposer", Text),
    Column("action", Text),
    Column("params", Text),  # JSON
    Column("note", Text, nullable=False),
    Column("reversal", _KEY),
    Index("verdicts_by_time", "tenant", "at"),
    Index("verdicts_by_reversal", "reversal", sqlite_where=_HAS_REVERSAL, postgresql_where=_HAS_REVERSAL),
)

spot_checks = Table(
    "spot_checks",
    metadata,
    Column("dfid", _KEY, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("proposer", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("draw", BigInteger, nullable=False),
    Column("is_offered", Boolean, nullable=False),
    Column("at", BigInteger, nullable=False),
)

overruns = Table(  # the last day on which each tenant got `reviews.overrun`
    "overruns",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("day", Integer, nullable=False),
)

rules = Table(  # learned ones; each revision has a copy of those that were active or in shadow
    "rules",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("changed_at", BigInteger, nullable=False),
    Column("rule", Text, nullable=False),
    Index("rules_by_name", "tenant", "agent", "name", unique=True),
)

sources = Table(
    "sources",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("topic", Text, nullable=False),
    Column("attached_at", BigInteger, nullable=False),
    Column("ends", Text),  # for `start: now`: each partition's end offset then, as JSON; null until Kafka has said
)

recent_alerts = Table(  # when each condition that is alerted on only once was last seen
    "recent_alerts",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("at", BigInteger, nullable=False),
)

forgotten = Table(  # one row: a flow or an alert that is no later than this may have been deleted on purpose
    "forgotten",
    metadata,
    Column("until", BigInteger, nullable=False),
)

store_state = Table(  # one row; whenever it is written, every process compares the store with the topics again
    "store_state",
    metadata,
    Column("lost_since", BigInteger),  # set from when a restore is noticed until it is recovered from
    Column("has_snapshots", Boolean, nullable=False),  # whether its waiting flows are also published
)

buckets = Table(  # of tokens
    "buckets",
    metadata,
    Column("key", Text, primary_key=True),  # TENANT for its `rate_limit`, TENANT/AGENT/ACTION for a `rate`
    Column("tokens", Double, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("last_turn", BigInteger, nullable=False),
)

slots = Table(  # each executor's part of a target's `concurrency`
    "slots",
    metadata,
    Column("target", _KEY, primary_key=True),  # a digest, since an address may hold a secret
    Column("owner", Text, primary_key=True),
    Column("wanted", Integer, nullable=False),
    Column("held", Integer, nullable=False),
    Column("since", BigInteger, nullable=False),
    Column("until", BigInteger, nullable=False),
)

learning_tasks = Table(  # the schedule of each agent's background work, such as mining
    "learning_tasks",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("task", Text, primary_key=True),
    Column("due_at", BigInteger, nullable=False),  # the lease's end while it has an owner
    Column("owner", Text),
    Column("finished_at", BigInteger),
    Column("result", Text),  # JSON
    Column("fault", Text),  # why its last run failed
)

traffic = Table(  # a row for each version of each classifier
    "traffic",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("at", BigInteger, nullable=False),  # of its last message
    Column("scores", LargeBinary, nullable=False),
    Column("checked", Text, nullable=False),  # JSON
    Column("outlook", Text, nullable=False),  # JSON
)

examples = Table(  # that people's answers have given
    "examples",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("dfid", _KEY, nullable=False),
    Column("at", BigInteger, nullable=False),  # when its event arrived
    Column("form", Text, nullable=False),  # a digest of which fields its text was made from
    Column("text", Text, nullable=False),  # empty once it is corrected, or a rollback has set it aside
    Column("action", Text, nullable=False),
    Index("examples_by_agent", "tenant", "agent", "id"),
    Index("examples_by_dfid", "dfid"),
    sqlite_autoincrement=True,  # a refit names its examples by a range of ids
)

refits = Table(
    "refits",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("refit", Text, nullable=False),  # JSON
    Column("arrays", LargeBinary),  # null unless it is live, or could be rolled back to
)

jobs = Table(  # see domain/job.py
    "jobs",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("input", Text),
    Column("digest", Text),
    Column("total", Integer, nullable=False),
    Column("admitted", Integer, nullable=False),
    Column("sent", Integer, nullable=False),
    Column("started_at", BigInteger, nullable=False),
    Column("started_by", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("changed_by", Text),
    Column("changed_key", Text),
    Column("detail", Text),
    Column("ended_at", BigInteger),
    Column("has_announced", Boolean, nullable=False),
    Column("pause_at", Integer),
    Column("rate", Text),
    Column("max_failed", Integer),
    Column("forgiven", Integer, nullable=False),
    Column("pace", Double),
    Index("jobs_unended", "tenant", sqlite_where=_IS_UNENDED, postgresql_where=_IS_UNENDED),
)

job_inputs = Table(  # a row for each part of an upload
    "job_inputs",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("upload", Text, primary_key=True),
    Column("first", Integer, primary_key=True, autoincrement=False),  # the number of its first row
    Column("count", Integer, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("digest", Text, nullable=False),
    Column("columns", Text, nullable=False),  # JSON
    Column("body", LargeBinary, nullable=False),
)

job_tallies = Table(  # apart from `jobs`, since every commit of a job's flows locks its row here
    "job_tallies",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("tally", Text, nullable=False),  # JSON
)

job_feeders = Table(  # a lease: one process feeds all of a tenant's jobs, so that it can share fairly between them
    "job_feeders",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("until", BigInteger, nullable=False),
)
