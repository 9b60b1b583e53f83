"""The parameters that a rule gives."""

from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.rules import Rule
from airlock.flow.flow import Json
from airlock.flow.identity import canonical

MAX_PARAMS_BYTES = 256 * 1024


def params_of(rule: Rule, scope: Scope, most: int = MAX_PARAMS_BYTES) -> Json:
    """Raises Unknown."""
    params = {name: value for name, each in rule.params.items() if (value := each.value(scope)) is not None}
    if len(canonical(params)) > most:
        raise Unknown(f"its parameters come to more than {most // 1024} KiB")
    return params
