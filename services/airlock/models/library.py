"""Loads classifiers in the background, so that one tenant's fitting holds up no other tenant's flows."""

import threading
import time
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import structlog

from airlock.contract.judgment import Judgment
from airlock.contract.secrets import Address
from airlock.flow.errors import Unavailable, first_line

if TYPE_CHECKING:
    from airlock.models.classifier import Classifier

log = structlog.get_logger()

_RETRY_AFTER = 30


class Loading(Future["Classifier"]):
    """A classifier, or Unavailable."""

    failed_at = float("inf")


class Library:
    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._in_use: dict[tuple[str, ...], Loading] = {}
        self._by_recipe: WeakValueDictionary[tuple[object, ...], Loading] = WeakValueDictionary()
        self._embedders: dict[str | Path, Any] = {}
        self._one_at_a_time = threading.Lock()

    def classifier(self, user: tuple[str, ...], embedder: Address, judgment: Judgment) -> Loading:
        """Users with the same examples and settings share one. It is dropped when the last of them changes."""
        recipe = (embedder, judgment.examples and judgment.examples.digest, judgment.plain_actions, judgment.max_error)
        loading = self._by_recipe.get(recipe)
        if loading is None or time.monotonic() - loading.failed_at > _RETRY_AFTER:
            loading = self._by_recipe[recipe] = Loading()
            threading.Thread(target=self._load, args=(embedder, judgment, loading), daemon=True).start()
        self._in_use[user] = loading
        return loading

    def _load(self, embedder: Address, judgment: Judgment, loading: Loading) -> None:
        try:
            with self._one_at_a_time:
                loading.set_result(self._build(embedder, judgment))
        except Exception as error:  # the hub, the tokenizer and the runtime each have errors of their own
            fault = f"{embedder.written} could not be downloaded or loaded: {first_line(error)}"
            log.warning("The model is unavailable", error=fault)
            loading.failed_at = time.monotonic()
            loading.set_exception(Unavailable(fault))

    def _build(self, embedder: Address, judgment: Judgment) -> "Classifier":
        # These take seconds to import, which a pipeline that only has rules need not pay.
        from airlock.models.classifier import Classifier
        from airlock.models.embedder import Embedder

        name = embedder.resolve()
        model = Path(embedder.folder or ".", name) if name.startswith((".", "/")) else name
        if model not in self._embedders:
            self._embedders[model] = Embedder(model)
        return Classifier(self._embedders[model], judgment, self._cache)
