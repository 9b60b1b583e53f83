"""Models. A language model's server is asked for its list of models, which costs nothing. A local one is loaded."""

from collections.abc import Iterator
from functools import partial

from airlock.adapters.models.endpoint import CLIENTS
from airlock.adapters.models.library import Library
from airlock.contract.agent_keys.evidence import Reconstructor
from airlock.contract.loader import Loaded
from airlock.contract.problems import unknown
from airlock.contract.secrets import Address
from airlock.contract.tenant import TENANT_FILE
from airlock.contract.tenant_keys.models import LanguageModel, LocalClassifier
from airlock.domain.errors import Unavailable
from airlock.preflight.trial import Subject, Trial, Unverified, single

_SECONDS_TO_ANSWER = 7
_SECONDS_TO_LOAD = 120
"""The first load downloads it."""


def trials(loaded: Loaded, library: Library) -> Iterator[Trial]:
    embedders = []
    for name, model in loaded.tenant.models.items():
        subject = Subject(f"model {name}", loaded.documents[TENANT_FILE], ("models", name))
        if isinstance(model, LanguageModel):
            yield single(subject, partial(_look_up, model), model.addresses())
        elif isinstance(model, LocalClassifier):
            embedders.append((subject, model.embedder))
    for agent in loaded.tenant.agents.values():
        for position, spec in enumerate(agent.spec.evidence):
            if (signal := agent.signals.get(spec.name)) and isinstance(signal.verifier, Reconstructor):
                subject = Subject(f"evidence {spec.name}", loaded.documents[agent.name], ("evidence", position))
                embedders.append((subject, signal.verifier.embedder))
    for subject, address in embedders:
        yield single(subject, partial(_load, library, address), [address], _SECONDS_TO_LOAD)


def _load(library: Library, address: Address) -> str:
    library.embedder(address).result()
    return f"{address.written} was loaded"


def _look_up(model: LanguageModel) -> str:
    client, name = CLIENTS[model.spec.provider](model), model.model.resolve()
    status, listed = client.look_up(_SECONDS_TO_ANSWER, by_name=False)
    if status == 401:
        raise Unavailable("its server refused the api_key (401)")
    if status in (502, 503, 504):
        raise Unavailable(f"its server answered {status}")
    if not listed:
        raise Unverified(f"its server answers, but lists no models ({status}); check base_url if it should")
    # An alias is not listed, but can be looked up.
    if name in listed or f"{name}:latest" in listed or client.look_up(_SECONDS_TO_ANSWER, by_name=True)[1]:
        return "its server has it"
    fault = f"its server does not list it: {unknown('model', name, listed)}"
    # Gateways, and servers of one model, take names that they do not list.
    raise Unverified(fault) if model.spec.base_url else Unavailable(fault)
