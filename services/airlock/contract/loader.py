"""Finds tenants in a folder or a bundle, and compiles them. `airlock.loading` has the loader that callers use."""

import errno
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from airlock.contract.agent import AgentSpec
from airlock.contract.agent_keys.runs import RunKeys
from airlock.contract.analysis.findings import findings, warnings
from airlock.contract.bundle import Bundle
from airlock.contract.files.document import Document
from airlock.contract.files.tenant_files import TenantFiles
from airlock.contract.problems import ContractError, Problem, unknown
from airlock.contract.tenant import TENANT_FILE, Tenant, TenantSpec, compile_tenant
from airlock.domain.errors import UsageError

_IGNORED_PREFIXES = (".", "_")
"""A file or folder with such a name is not an agent or a tenant. It is there to be extended."""


def is_loaded_directly(name: str) -> bool:
    """Whether a bundle's file is tenant.yaml or an agent, and not one that these extend or refer to."""
    return name.endswith(".yaml") and "/" not in name and not name.startswith(_IGNORED_PREFIXES)


@dataclass(frozen=True)
class Loaded:
    tenant: Tenant
    bundle: Bundle
    documents: dict[str, Document]
    """By agent's name, and TENANT_FILE."""

    @property
    def spec(self) -> TenantSpec:
        return self.documents[TENANT_FILE].read(TenantSpec)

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
    tenants = {f.name: f for f in folders if not f.name.startswith(_IGNORED_PREFIXES) and any(f.glob("*.y*ml"))}
    if not tenants:
        raise UsageError(f"{contracts} holds no tenant; it needs one folder of YAML files for each")
    return tenants


def read_document(folder: Path, name: str) -> Document:
    """Read a file in a tenant's folder that is not part of its bundle."""
    return TenantFiles.in_folder(folder).document(name)


class Loader:
    def __init__(self, kinds: Mapping[str, type[RunKeys]]) -> None:
        """`kinds` has the keys of each kind of `run`. They are passed in because `actions` is a layer above this."""
        self.agent_spec = AgentSpec.with_kinds(kinds)

    def load_folder(self, contracts: Path, only: str | None = None) -> list[Loaded]:
        """Load every tenant in a contracts folder, or the one that is named."""
        tenants = tenant_folders(contracts)
        if only and only not in tenants:
            raise UsageError(f"{contracts}: {unknown('tenant', only, tenants)}")
        loaded, problems = [], []
        for folder in [tenants[only]] if only else tenants.values():
            files = TenantFiles.in_folder(folder)
            names = [file.name for file in folder.glob("*.y*ml") if not file.name.startswith(_IGNORED_PREFIXES)]
            try:
                tenant, documents = compile_tenant(files, names, self.agent_spec, revision=0)
                loaded.append(Loaded(tenant, files.bundle(), documents))
            except ContractError as error:
                problems += error.problems
        if problems:
            raise ContractError(problems)
        return loaded

    def load_bundle(self, bundle: Bundle, revision: int = 0, *, is_new: bool = False) -> Tenant:
        """Only a bundle that `is_new`, and so not yet stored, is held to checks that an earlier release lacked."""
        return self.open_bundle(bundle, revision, is_new=is_new).tenant

    def open_bundle(self, bundle: Bundle, revision: int = 0, *, is_new: bool = False) -> Loaded:
        """Like `load_bundle`, with the documents."""

        def read(name: str) -> str:
            if name not in bundle.files:
                raise FileNotFoundError(errno.ENOENT, "it is not among the files that were sent")
            return bundle.files[name]

        files = TenantFiles(bundle.tenant, read, bundle.folder, is_limited=is_new)
        names = list(filter(is_loaded_directly, bundle.files))
        tenant, documents = compile_tenant(files, names, self.agent_spec, revision)
        return Loaded(tenant, bundle, documents)
