"""Loads local models in the background, so that one tenant's fitting holds up no other tenant's flows."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

import structlog

from airlock.contract.examples import Examples
from airlock.contract.judgment import Judgment
from airlock.contract.secrets import Address
from airlock.flow.errors import Unavailable, first_line
from airlock.models.opinion import Opinions

# The models themselves take seconds to import, which a pipeline that only has rules need not pay.
if TYPE_CHECKING:
    from airlock.models.embedder import Embedder

log = structlog.get_logger()

_RETRY_AFTER = 30
_Model = TypeVar("_Model")

User = tuple[str, ...]


class Loading(Future[_Model]):
    """A model, or Unavailable."""

    failed_at = float("inf")


class Library:
    """Users with the same examples and settings share one model. It is dropped when the last of them changes."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._in_use: dict[User, Loading[Any]] = {}
        self._by_recipe: WeakValueDictionary[object, Loading[Any]] = WeakValueDictionary()
        self._embedders: dict[str | Path, Embedder] = {}
        self._one_at_a_time = threading.Lock()

    def classifier(self, user: User, embedder: Address, judgment: Judgment) -> Loading[Opinions]:
        def build() -> Opinions:
            from airlock.models.classifier import Classifier

            return Classifier(self._embedder(embedder), judgment, self._cache)

        recipe = (embedder, judgment.examples and judgment.examples.digest, judgment.plain_actions, judgment.max_error)
        return self._loading(user, recipe, embedder.written, build)

    def by_wording(self, user: User, examples: Examples) -> Loading[Opinions]:
        def build() -> Opinions:
            from airlock.models.wording import ByWording

            return ByWording(examples)

        return self._loading(user, examples.digest, "TF-IDF", build)

    def embedder(self, address: Address) -> Loading["Embedder"]:
        return self._loading(
            (repr(address.folder), address.written), address, address.written, lambda: self._embedder(address)
        )

    def _loading(self, user: User, recipe: object, name: str, build: Callable[[], _Model]) -> Loading[_Model]:
        loading = self._by_recipe.get(recipe)
        if loading is None or time.monotonic() - loading.failed_at > _RETRY_AFTER:
            loading = self._by_recipe[recipe] = Loading()
            threading.Thread(target=self._load, args=(name, build, loading), daemon=True).start()
        self._in_use[user] = loading
        return loading

    def _load(self, name: str, build: Callable[[], _Model], loading: Loading[_Model]) -> None:
        try:
            with self._one_at_a_time:
                loading.set_result(build())
        except Exception as error:  # the hub, the tokenizer and the runtime each have errors of their own
            fault = f"{name} could not be downloaded or loaded: {first_line(error)}"
            log.warning("The model is unavailable", error=fault)
            loading.failed_at = time.monotonic()
            loading.set_exception(Unavailable(fault))

    def _embedder(self, address: Address) -> "Embedder":
        from airlock.models.embedder import Embedder

        name = address.resolve()
        model = Path(address.folder or ".", name) if name.startswith((".", "/")) else name
        if model not in self._embedders:
            self._embedders[model] = Embedder(model)
        return self._embedders[model]
