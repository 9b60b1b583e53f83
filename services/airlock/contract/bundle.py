"""One tenant's contract files, as the registry keeps them."""

from msgspec import Struct

from airlock.domain.codec import canonical
from airlock.domain.identity import digest


class Bundle(Struct, frozen=True):
    tenant: str
    files: dict[str, str]
    """Path within the tenant's folder -> text, with every ${NAME} as it was written."""
    folder: str | None = None
    """Where the files came from. Set only when a contract has a relative path."""
    v: int = 1

    def digest(self) -> str:
        return digest(canonical(self))
