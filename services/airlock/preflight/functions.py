"""`python` actions and models: each module is imported, and its function is not called."""

import os
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from airlock.actions.python import function_named
from airlock.actions.results import Retryable
from airlock.adapters.models.function_process import SECONDS_TO_IMPORT, FunctionFailed, FunctionProcess
from airlock.contract.loader import Loaded
from airlock.contract.tenant import TENANT_FILE
from airlock.contract.tenant_keys.models import PythonModel
from airlock.domain.errors import UsageError
from airlock.preflight.actions import targets
from airlock.preflight.trial import Subject, Trial, single

_SHORTEST_SECRET = 8


def trials(loaded: Loaded) -> Iterator[Trial]:
    for subject, target in targets(loaded, "python"):
        yield single(subject, partial(_import, target.address), seconds=SECONDS_TO_IMPORT)
    for name, model in loaded.tenant.models.items():
        if isinstance(model, PythonModel):
            subject = Subject(f"model {name}", loaded.documents[TENANT_FILE], ("models", name))
            yield single(subject, partial(_load, model), seconds=max(model.timeout, SECONDS_TO_IMPORT) + 5)


def _load(model: PythonModel) -> str:
    with closing(FunctionProcess(model.function, model.timeout)) as process:
        try:
            process.load()
        except FunctionFailed as failure:
            raise UsageError(FunctionFailed(str(failure), _without_secrets(failure.quote)).in_full) from None
    return f"{model.function} was imported, and not called"


def _import(name: str) -> str:
    if not isinstance(found := function_named(name), Retryable):
        return f"{name} was imported, and not called"
    before, bracket, error = found.cause.partition("(")
    raise UsageError(before + bracket + _without_secrets(error))


def _without_secrets(error: str) -> str:
    """A module may read any variable, and quote it in its error."""
    for variable, value in sorted(os.environ.items(), key=lambda each: -len(each[1])):
        error = error.replace(value, f"${{{variable}}}") if len(value) >= _SHORTEST_SECRET else error
    return error
