"""A model drafts an agent with a value function, and its cases. They are checked as `check` and `test` would."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from airlock.contract.model_families import family_of
from airlock.contract.problems import ContractError
from airlock.contract.secrets import VARIABLE
from airlock.contract.tenant import CASES, TENANT_FILE
from airlock.contract.tenant_keys.models import LanguageModel
from airlock.domain.clock import system_clock
from airlock.domain.codec import encode
from airlock.domain.flow import NAME_PATTERN, Json
from airlock.learning.cases.results import report
from airlock.learning.cases.spec import read_cases
from airlock.learning.drafting.repairing import Draft, Drafter
from airlock.learning.exports import as_yaml
from airlock.loading import load_folder

_HEADING = "# Drafted by a model, with made-up cases. Read all of it before you apply it.\n"
_TEXT, _NO_VETO = {"type": "string"}, {"unsafe": None}

EXAMPLE: Json = {
    "name": "venues",
    "contract": {
        "mission": "Choose a venue for a company's meeting.",
        "handles": ["venue.offers"],
        "event": {
            "budget": {"type": "number"},
            "offers": {
                "type": "array",
                "maxItems": 10,
                "items": {
                    "type": "object",
                    "properties": {
                        "id": _TEXT,
                        "price": {"type": "number"},
                        "notes": _TEXT,
                        "owner_age": _TEXT | {"optional": True},
                    },
                },
            },
        },
        "actions": {"book": {"params": {"venue": _TEXT}}, "decline": {}},
        "values": {
            "objective": "A venue that everyone can reach.",
            "options": {"from": "event.offers", "id": "id", "param": "venue"},
            "criteria": {"access": {"description": "How easy it is to get to", "weight": 3}},
            "constraints": {"in-budget": "option.price <= event.budget"},
            "vetoes": {"unsafe": "It has failed a safety inspection"},
            "prohibited": ["event.offers.owner_age"],
            "then": [{"min_score": 6, "action": "book"}, {"declines": True, "action": "decline"}],
        },
    },
    "cases": [
        {
            "name": "a venue by the station is booked",
            "event": {"budget": 900, "offers": [{"id": "hall", "price": 700, "notes": "Beside the station."}]},
            "answers": [
                {
                    "options": [
                        {
                            "id": "hall",
                            "criteria": {"access": {"score": 9, "evidence": ["Beside the station"]}},
                            "vetoes": _NO_VETO,
                        }
                    ]
                }
            ],
            "expect": {"status": "executed", "action": "book", "params": {"venue": "hall"}},
        }
    ],
}

_INSTRUCTIONS = f"""\
Write a contract, with test cases, for an agent that does the task in the user's message. A model will score each \
criterion from 0 to 10, where more is better. Code then takes the weighted mean, and proposes the first action under \
"then" whose min_score the best option reaches. The last may have "declines" instead.

- Weights and constraints are CEL over the event. A constraint may also use `option`. One that is broken escalates the \
decision, with the reason FACT_VIOLATION.
- A criterion with "signal_only": true is weighed, and is never given as the reason.
- "prohibited" lists the declared fields that must play no part.
- Leave "options" out if the event itself is what is scored.
- Give no action a "run", and write no "facts", "evidence" or "judgment".
- In a case, "answers" is what the scoring model says: every option, criterion and veto, with quotations that are \
copied from the event. Write a case for each action and each constraint.

Answer with one JSON object and nothing else, of this form:
{encode(EXAMPLE).decode()}"""


async def draft_contract(drafter: Drafter, task: str, tenant: str) -> Draft:
    async def check(written: Json) -> list[str]:
        if faults := _faults(written):
            return faults
        with TemporaryDirectory() as scratch:
            write_files(folder := Path(scratch, tenant), written, drafter.model)
            return await _problems(folder)

    return await drafter.draft(_INSTRUCTIONS, {"task": task}, check)


def write_files(folder: Path, written: Json, model: LanguageModel) -> list[Path]:
    """Write the draft to a new folder, with the drafting model as its scorer. A literal secret is not copied."""
    entry = model.spec.model_dump(mode="json", exclude_unset=True, exclude={"timeout"})
    thinks = model.spec.thinking or family_of(model.spec.provider, model.spec.model).thinks
    entry["max_tokens"] = max(model.spec.max_tokens, 16_384 if thinks else 2_048)
    if model.tls:  # the draft is in another folder
        entry |= {key: path for key in ("ca_file", "cert_file", "key_file") if (path := getattr(model.tls, key))}
    if model.spec.key_password and not VARIABLE.fullmatch(model.spec.key_password):
        entry["key_password"] = "${MODEL_KEY_PASSWORD}"
    if model.spec.api_key and not VARIABLE.fullmatch(model.spec.api_key):
        entry["api_key"] = "${MODEL_API_KEY}"
    contract = written.get("contract")
    agent = contract | {"judgment": {"models": [model.name]}} if isinstance(contract, dict) else {}
    if isinstance(agent.get("actions"), dict):  # a draft whose rounds ran out may still have a run
        agent["actions"] = {name: _without_run(action) for name, action in agent["actions"].items()}
    name = written["name"] if _is_a_name(written.get("name")) else "agent"
    files = {
        TENANT_FILE: as_yaml({"models": {model.name: entry}}),
        f"{name}.yaml": _HEADING + as_yaml(agent),
        f"{name}{CASES}": _HEADING + as_yaml({"cases": written.get("cases", [])}),
    }
    folder.mkdir(parents=True)
    for file, text in files.items():
        (folder / file).write_text(text, encoding="utf-8")
    return [folder / file for file in files]


def _without_run(action: object) -> object:
    return {key: value for key, value in action.items() if key != "run"} if isinstance(action, dict) else action


def _is_a_name(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(NAME_PATTERN, name) is not None and f"{name}.yaml" != TENANT_FILE


def _faults(written: Json) -> list[str]:
    """What `check` allows but a draft may not have, since a draft must read no other file and have no effect."""
    contract = written.get("contract")
    if not (isinstance(contract, dict) and "values" in contract and written.get("cases")):
        return ['it needs a "contract" that has "values", and at least one of "cases"']
    actions = contract["actions"].values() if isinstance(contract.get("actions"), dict) else ()
    faults = []
    if any(isinstance(each, dict) and "run" in each for each in actions):
        faults.append("an action has a run; leave that to a person")
    if "extends" in contract or "evidence" in contract:
        faults.append("it has extends or evidence; leave those to a person")
    return faults


async def _problems(folder: Path) -> list[str]:
    try:
        (loaded,) = load_folder(folder)
        cases = read_cases(folder, loaded.tenant)
    except ContractError as error:
        return list(map(str, error.problems))
    problems = list(map(str, loaded.findings()))
    for name, agent in loaded.tenant.agents.items():
        results = (await report(cases[name], loaded.tenant, agent, system_clock())).results
        problems += (f"{r.file}:{r.line}: the case {r.case!r}: {r.detail}" for r in results if r.result != "pass")
    return problems
