"""Compiles a tenant's contracts, from a folder or from a stored bundle."""

import errno
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from airlock.contract.agent import Agent, Tenant
from airlock.contract.bundle import Bundle
from airlock.contract.compiler import AgentCompiler
from airlock.contract.connections import connection_of
from airlock.contract.destinations import destination_of
from airlock.contract.document import Document
from airlock.contract.examples import Examples, read_examples
from airlock.contract.extending import EXTENDS, Extended
from airlock.contract.families import family_problems
from airlock.contract.findings import findings, warnings
from airlock.contract.fit import misfits
from airlock.contract.judgment import Model, model_of
from airlock.contract.prices import nano
from airlock.contract.problems import ContractError, Problem, unknown
from airlock.contract.secrets import VARIABLE, Address
from airlock.contract.tenant_spec import TenantSpec
from airlock.contract.upstream import upstreams
from airlock.contract.urls import database_url
from airlock.flow.errors import UsageError
from airlock.flow.flow import NAME_PATTERN

TENANT_FILE = "tenant.yaml"
CASES = ".cases.yaml"
_NAME_RULE = "use up to 63 letters, digits, - and _"
_PASSED_OVER = (".", "_")
"""Files and folders whose names start so are no agents and no tenants. They are there to be extended."""


def is_a_tenants_own(name: str) -> bool:
    return name.endswith(".yaml") and "/" not in name and not name.startswith(_PASSED_OVER)


@dataclass(frozen=True)
class Loaded:
    tenant: Tenant
    bundle: Bundle
    documents: dict[str, Document]

    def findings(self) -> list[Problem]:
        agents = self.tenant.agents
        return sorted(found for name in agents for found in findings(agents[name], self.documents[name]))

    def warnings(self) -> list[Problem]:
        agents = self.tenant.agents
        return sorted(w for name in agents for w in warnings(agents[name], self.documents[name]))


def tenant_folders(contracts: Path) -> dict[str, Path]:
    if not contracts.is_dir():
        raise UsageError(f"{contracts} is not a folder; `airlock init {contracts}` writes a starter contract")
    folders = [contracts.resolve()] if (contracts / TENANT_FILE).exists() else sorted(contracts.iterdir())
    tenants = {f.name: f for f in folders if not f.name.startswith(_PASSED_OVER) and any(f.glob("*.y*ml"))}
    if not tenants:
        raise UsageError(f"{contracts} holds no tenant; it needs one folder of YAML files for each")
    return tenants


def load_folder(contracts: Path, only: str | None = None) -> list[Loaded]:
    """Load every tenant in a contracts folder, or the one that is named."""
    tenants = tenant_folders(contracts)
    if only and only not in tenants:
        raise UsageError(f"{contracts}: {unknown('tenant', only, tenants)}")
    loaded, problems = [], []
    for folder in [tenants[only]] if only else tenants.values():
        names = [file.name for file in folder.glob("*.y*ml") if not file.name.startswith(_PASSED_OVER)]
        try:
            loaded.append(_Loader(folder.name, _reader(folder), str(folder.resolve())).load(names, revision=0))
        except ContractError as error:
            problems += error.problems
    if problems:
        raise ContractError(problems)
    return loaded


def load_bundle(bundle: Bundle, revision: int = 0) -> Tenant:
    def read(name: str) -> str:
        if name not in bundle.files:
            raise FileNotFoundError(errno.ENOENT, "it is not among the files that were sent")
        return bundle.files[name]

    names = [name for name in bundle.files if is_a_tenants_own(name)]
    return _Loader(bundle.tenant, read, bundle.folder).load(names, revision).tenant


def read_document(folder: Path, name: str) -> Document:
    """A file of a tenant's folder that is no part of its bundle."""
    return _Loader(folder.name, _reader(folder), None).document(name)


def _reader(folder: Path) -> Callable[[str], str]:
    def read(name: str) -> str:
        try:
            return (folder / name).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object[: error.start].count(b"\n") + 1
            raise ContractError(
                [Problem(posixpath.normpath(f"{folder.name}/{name}"), line, "not UTF-8; save it as UTF-8")]
            ) from None

    return read


class _Loader:
    def __init__(self, tenant: str, read: Callable[[str], str], folder: str | None) -> None:
        self._tenant = tenant
        self._read_file = read
        self._folder = folder
        self._needs_folder = False
        self._files: dict[str, str] = {}
        self._documents: dict[str, Document] = {}
        self._problems: list[Problem] = []

    def load(self, names: Collection[str], revision: int) -> Loaded:
        document = self._extended(TENANT_FILE) if TENANT_FILE in names else Document(self._path(TENANT_FILE), "")
        spec = document.read(TenantSpec)
        if not re.fullmatch(NAME_PATTERN, self._tenant):
            self._problems.append(document.problem((), f"the folder's name is the tenant's; {_NAME_RULE}"))
        readable, writable = (self._databases(document, spec, access) for access in ("read", "write"))
        models = {name: model_of(name, model, self._address) for name, model in spec.models.items()}
        agents = self._agents(sorted(set(names) - {TENANT_FILE}), spec, models)
        if not agents and not self._problems:
            self._problems.append(document.problem((), "the tenant has no agent; add a NAME.yaml beside this"))
        if not self._problems:
            self._problems += family_problems(agents, self._documents)
            self._problems += misfits(document, spec, agents)
        if self._problems:
            raise ContractError(self._problems)
        bundle = Bundle(self._tenant, self._files, self._folder if self._needs_folder else None)
        per_day = nano(spec.budget.usd_per_day) if spec.budget else None
        connections = {name: connection_of(name, each) for name, each in spec.connections.items()}
        destinations = tuple(map(destination_of, spec.alerts))
        tenant = Tenant(
            self._tenant,
            revision,
            agents,
            readable,
            writable,
            connections,
            per_day,
            destinations,
            spec.reviews,
            spec.retention,
            upstreams(document, spec, {event_type for agent in agents.values() for event_type in agent.handles}),
            spec.rate_limit,
            models,
        )
        return Loaded(tenant, bundle, self._documents)

    def _path(self, name: str) -> str:
        return posixpath.normpath(f"{self._tenant}/{name}")

    def _read(self, name: str) -> str:
        self._files[name] = self._read_file(name)
        return self._files[name]

    def document(self, name: str) -> Document:
        try:
            return Document(self._path(name), self._read(name))
        except OSError as error:
            raise ContractError([Problem(self._path(name), 1, f"cannot read it: {error.strerror}")]) from None

    def _extended(self, name: str, descendants: tuple[str, ...] = ()) -> Document:
        own = self.document(name)
        if not isinstance(own.data, dict) or EXTENDS not in own.data:
            return own
        if not isinstance(written := own.data[EXTENDS], str) or not written.endswith(".yaml"):
            raise ContractError([own.problem((EXTENDS,), "extends takes the path of one .yaml file")])
        base = posixpath.normpath(posixpath.join(posixpath.dirname(name), written))
        if self._path(base) in map(self._path, (name, *descendants)):
            raise ContractError([own.problem((EXTENDS,), f"{written} extends this file in turn")])
        try:
            self._read(base)
        except OSError as error:
            raise ContractError([own.problem((EXTENDS,), f"cannot read {written}: {error.strerror}")]) from None
        if not isinstance((extended := self._extended(base, (name, *descendants))).data, dict):
            raise ContractError([extended.problem((), "a file that is extended takes a mapping of keys to values")])
        return Extended(own, extended, posixpath.dirname(written))

    def _examples(self, name: str, actions: Collection[str]) -> Examples:
        return read_examples(self._path(name), self._read(name), actions)

    def _address(self, written: str) -> Address:
        is_relative = re.match(r"sqlite(\+\w+)?:///(?!/|\$\{)|\.\.?/", written) is not None
        self._needs_folder |= is_relative
        return Address(written, self._folder if is_relative else None)

    def _databases(self, document: Document, spec: TenantSpec, access: str) -> dict[str, Address]:
        urls = {name: url for name, database in spec.databases.items() if (url := getattr(database, access))}
        for name, url in urls.items():
            try:
                if not VARIABLE.search(url):
                    database_url(url)
            except UsageError as error:
                self._problems.append(document.problem(("databases", name, access), f"{name}: {error}"))
        return {name: self._address(url) for name, url in urls.items()}

    def _agents(self, files: Iterable[str], spec: TenantSpec, models: Mapping[str, Model]) -> dict[str, Agent]:
        agents: dict[str, Agent] = {}
        handlers: dict[str, str] = {}
        for file in files:
            name = file.removesuffix(".yaml")
            if file.endswith(CASES):
                continue
            try:
                if not re.fullmatch(NAME_PATTERN, name):
                    raise ContractError(
                        [Problem(self._path(file), 1, f"name it NAME.yaml, or NAME{CASES}; {_NAME_RULE}")]
                    )
                document = self._documents[name] = self._extended(file)
                agents[name] = AgentCompiler(document, spec, models, self._examples).compile(name)
            except ContractError as error:
                self._problems += error.problems
                continue
            for position, event_type in enumerate(agents[name].handles):
                if handlers.setdefault(event_type, name) != name:
                    message = f"{event_type} already belongs to {handlers[event_type]}; a type has one agent"
                    self._problems.append(document.problem(("handles", position), message))
        return agents
