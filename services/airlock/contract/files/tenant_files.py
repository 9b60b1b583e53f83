"""A tenant's files, from a folder or from a bundle."""

import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import Self

from airlock.contract.bundle import Bundle
from airlock.contract.files.document import Document
from airlock.contract.files.extending import EXTENDS, Extended
from airlock.contract.files.reading import FileError
from airlock.contract.files.sizes import read_within_limits
from airlock.contract.problems import ContractError, Problem
from airlock.contract.secrets import Address


class TenantFiles:
    """Remembers each file that is read, so that the bundle holds exactly what the contracts need."""

    def __init__(self, tenant: str, read: Callable[[str], str], folder: str | None, *, is_limited: bool = True) -> None:
        self.tenant = tenant
        self.is_limited = is_limited
        """False for a stored revision, which must load even if an earlier release had higher limits or fewer checks."""
        self._read = read
        self._folder = folder
        self._needs_folder = False
        self._files: dict[str, str] = {}

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        def read(name: str) -> str:
            try:
                return read_within_limits(posixpath.normpath(f"{folder.name}/{name}"), folder / name)
            except FileError as error:
                raise ContractError([Problem(error.name, error.line, error.fault)]) from None

        return cls(folder.name, read, str(folder.resolve()))

    def bundle(self) -> Bundle:
        return Bundle(self.tenant, self._files, self._folder if self._needs_folder else None)

    def path(self, name: str) -> str:
        return posixpath.normpath(f"{self.tenant}/{name}")

    def read(self, name: str) -> str:
        self._files[name] = self._read(name)
        return self._files[name]

    def address(self, written: str) -> Address:
        is_relative = re.match(r"sqlite(\+\w+)?:///(?!/|\$\{)|\.\.?/", written) is not None
        self._needs_folder |= is_relative
        return Address(written, self._folder if is_relative else None)

    def located(self, written: str) -> str:
        """The path of a file that is opened where it is used. A relative one starts at the tenant's folder."""
        if written.startswith(("/", "${")):
            return written
        self._needs_folder = True
        return posixpath.join(self._folder or "", written)

    def document(self, name: str) -> Document:
        try:
            return Document(self.path(name), self.read(name))
        except OSError as error:
            raise ContractError([Problem(self.path(name), 1, f"cannot read it: {error.strerror}")]) from None

    def extended(self, name: str, descendants: tuple[str, ...] = ()) -> Document:
        """The document, merged with the files that it extends."""
        own = self.document(name)
        if not isinstance(own.data, dict) or EXTENDS not in own.data:
            return own
        if not isinstance(written := own.data[EXTENDS], str) or not written.endswith(".yaml"):
            raise ContractError([own.problem((EXTENDS,), "extends takes the path of one .yaml file")])
        base = posixpath.normpath(posixpath.join(posixpath.dirname(name), written))
        if self.path(base) in map(self.path, (name, *descendants)):
            raise ContractError([own.problem((EXTENDS,), f"{written} extends this file in turn")])
        try:
            self.read(base)
        except OSError as error:
            raise ContractError([own.problem((EXTENDS,), f"cannot read {written}: {error.strerror}")]) from None
        if not isinstance((extended := self.extended(base, (name, *descendants))).data, dict):
            raise ContractError([extended.problem((), "a file that is extended takes a mapping of keys to values")])
        return Extended(own, extended, posixpath.dirname(written))
