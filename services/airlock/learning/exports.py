"""Learned rules and reviewed decisions, in the forms that a contracts folder takes."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

from ruamel.yaml import YAML

from airlock.adapters.store.verdicts import VerdictRow
from airlock.contract.agent import Agent
from airlock.contract.agent_keys.judgment import PROPOSAL
from airlock.contract.learned import Written
from airlock.contract.symbols import UNROUTED
from airlock.domain.codec import as_data
from airlock.domain.deliberation import CallOutcome
from airlock.domain.flow import Json
from airlock.domain.numbers import LongNumber
from airlock.domain.record import Record
from airlock.domain.status import Status


def as_yaml(keys: Json) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output, yaml.width = False, 120
    yaml.representer.add_representer(LongNumber, _as_float)
    yaml.indent(sequence=4, offset=2)
    yaml.dump(as_data(keys), text)  # copied, so that YAML writes no anchors
    return text.getvalue()


def _as_float(representer: Any, number: LongNumber) -> Any:
    return representer.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in str(number) else 'int'}", str(number))


def rules_as_yaml(rules: Iterable[Written]) -> str:
    return as_yaml({"rules": [rule.keys() for rule in rules if rule.workflow is None]})


def workflow_as_yaml(rule: Written) -> str:
    """The form in which `workflow propose` reads one."""
    return as_yaml({"name": rule.name, "when": rule.when} | (rule.workflow or {}))


def chosen(record: Record, said: Sequence[VerdictRow]) -> tuple[str, Json | None] | None:
    """The action that people settled on, with its params where those are known."""
    if wrong := next((each for each in said if each.verdict == "wrong"), None):
        return wrong.action or UNROUTED, wrong.params
    is_judged = any(each.verdict in ("approve", "change", "reject", "right", "reverse") for each in said)
    if record.erased or record.reverses or not is_judged:
        return None
    if record.status is Status.REJECTED or any(each.reversal for each in said):
        return UNROUTED, None
    is_decided = record.status in (Status.EXECUTED, Status.SKIPPED)
    return (record.action, record.params) if record.action and is_decided else None


def case_of(record: Record, action: str, params: Json | None, agent: Agent) -> Json:
    """A test case with the record's facts and model answers, which expects what the person chose."""
    event = {name: value for name, value in record.event.items() if name in agent.event.fields}
    facts = {name: rows for entry in record.trail for name, rows in (entry.facts or {}).items() if rows != "unknown"}
    rowless = (name for name in agent.facts if any(f"facts.{name} is unknown" in each.note for each in record.trail))
    facts = dict.fromkeys(rowless) | facts
    asking = {rule.ask: rule.name for rule in agent.rules if rule.ask}
    answers: dict[str, list[object]] = {}
    asked: Json = {}
    # A case gives one answer for each step of an investigation.
    firsts = {each.slot: each for each in reversed(record.samples)}
    for sample in (each for each in record.samples if not agent.tools or firsts[each.slot] is each):
        sure = {} if sample.confidence is None else {"confidence": sample.confidence}
        if name := sample.check or asking.get(sample.question or ""):
            asked[name] = {"action": sample.action} | sure if sure else sample.action or sample.reason
        elif not sample.question and sample.outcome in (CallOutcome.ANSWER, CallOutcome.VIOLATION):
            answer = {"action": sample.action, "params": sample.params or {}, "reason": sample.reason} | sure
            answers.setdefault(sample.model, []).append(answer if sample.action else sample.params or "not usable")
    for entry in (each for each in record.trail if each.model):
        grounds = entry.model or {}
        check = next((n for n in agent.signals if entry.note.startswith(f"The check {n} ")), None)
        if check and "embedder" in grounds:
            asked[check] = grounds["similarity"]
        elif check and "guess" in grounds:
            asked[check] = grounds["guess"]
        elif "guess" in grounds:  # a case scripts a classifier's doubt as two answers that differ
            answers[grounds["name"]] = [grounds["guess"], *[UNROUTED] * (" is in doubt" in entry.note)]
    models = {model.name for model in agent.models}
    case = {
        "name": f"reviewed {record.dfid}",
        "type": record.event_type if len(agent.handles) > 1 else None,
        "event": event,
        PROPOSAL: record.event.get(PROPOSAL) if agent.takes_proposals else None,
        "facts": {name: rows for name, rows in facts.items() if name in agent.facts},
        "tools": {each.tool: each.result for each in record.lookups if each.tool in agent.tools},
        "answers": {name: said for name, said in answers.items() if name in models},
        "asked": {name: said for name, said in asked.items() if name in (*agent.signals, *asking.values())},
        "expect": {"status": "escalated"}
        if action == UNROUTED
        else {"action": action} | ({"params": params} if params else {}),
    }
    return {key: value for key, value in case.items() if value or key == "event"}
