"""How a change to each key of a contract is judged. A key that is not listed here may loosen."""

from airlock.contract.comparing import directions as by
from airlock.contract.comparing.directions import Judge

# A key is named alone, or as Spec.key where that spec gives it a meaning of its own.
# For a key that holds named parts, such as `caps`, this judges a part that is added or removed.
_KEYS: list[tuple[Judge, str]] = [
    (by.ceiling, "maximum exclusiveMaximum maxLength maxItems many max_bytes retries"),
    (by.ceiling, "at_most above min_decisions max_unchecked valid_for max_age share_answers max_error"),
    (by.ceiling, "attempts BudgetSpec.steps tokens usd seconds usd_per_day max_tokens"),
    (by.ceiling, "per_second requests_per_minute concurrency"),
    (by.floor, "minimum exclusiveMinimum minLength minItems below period approvals"),
    (by.floor, "samples min_confidence min_similarity min_score spot_checks PriceSpec.input PriceSpec.output"),
    (by.memory, "per within"),
    (by.rate, "rate"),
    (by.ranked("shadow", "approve_all", "live"), "mode"),
    (by.ranked("trip", "trip_group", "warn"), "MonitorSpec.then"),
    (by.ranked(False, True), "additionalProperties"),
    (by.ranked("integer", "number", None), "Field.type"),
    (by.guard, "evidence caps monitors once_per cooling_off verify constraints vetoes wait_for_review secret"),
    (by.guard, "TenantSpec.budget rate_limit values pattern format multipleOf uniqueItems Field.private"),
    (by.permission, "agents AgentSpec.actions judgment tools optional stable rows idempotent send_back external learn"),
    (by.allowed, "enum handles JudgmentSpec.actions"),
    (by.only, "const"),
    (by.covered, "CapSpec.actions EvidenceSpec.actions proposed_by prohibited FactSpec.private ToolSpec.private"),
    (by.watched, "MonitorSpec.actions"),
    (by.split, "CapSpec.by"),
    (by.must_hold, "require expect success"),
    (by.must_not_hold, "needs_approval CoolingSpec.when"),
    (by.neutral, "extends mission description title owner stakes partitions usd_each timeout"),
    (by.neutral, "facts databases connections TenantSpec.models"),
]
_JUDGES = {key: judge for judge, keys in _KEYS for key in keys.split()}

MAY_BE_SECRET = frozenset(
    {
        *("read", "write", "base_url", "token_url", "webhook", "slack", "secret", "api_key"),
        *("bearer", "headers", "username", "password", "client_id", "client_secret", "key_password"),
    }
)
"""The values of these keys are never shown."""


def judge_of(spec: str, key: str) -> Judge:
    return _JUDGES.get(f"{spec}.{key}") or _JUDGES.get(key, by.unknown)
