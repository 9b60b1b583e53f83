"""A tenant's sources, compiled."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from airlock.contract.cel.expression import Expression
from airlock.contract.cel.syntax import BadExpression
from airlock.contract.document import Document
from airlock.contract.fields import Field, object_of
from airlock.contract.problems import ContractError, Problem, unknown
from airlock.contract.source_spec import UpstreamSpec
from airlock.contract.tenant_spec import TenantSpec


@dataclass(frozen=True)
class Upstream:
    name: str
    spec: UpstreamSpec
    when: Expression | None


def upstreams(document: Document, tenant: TenantSpec, handled: Collection[str]) -> dict[str, Upstream]:
    compiled, problems = {}, list[Problem]()
    for name, spec in tenant.sources.items():
        problems += (document.problem(("sources", name, key), fault) for key, fault in _faults(spec, tenant, handled))
        try:
            # A filter may read what no agent declares, since it is there for the records that no agent wants.
            names = {"event": Field(type="object"), "facts": object_of({}), "params": object_of({})}
            compiled[name] = Upstream(name, spec, Expression(spec.when, names) if spec.when else None)
        except BadExpression as error:
            problems.append(document.problem(("sources", name, "when"), str(error)))
    if problems:
        raise ContractError(problems)
    return compiled


def _faults(spec: UpstreamSpec, tenant: TenantSpec, handled: Collection[str]) -> Iterator[tuple[str, str]]:
    if spec.registry and spec.registry not in tenant.connections:
        yield "registry", unknown("connection", spec.registry, tenant.connections)
    if spec.format == "json" and spec.type and spec.type not in handled:
        yield "type", f"no agent handles it: {unknown('type', spec.type, handled)}"
    yield from (
        ("types", f"no agent handles it: {unknown('type', each, handled)}")
        for each in spec.types
        if each not in handled
    )
