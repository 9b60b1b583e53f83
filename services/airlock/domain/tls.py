"""Whom a client trusts, and who it says it is."""

from msgspec import Struct


class TlsFiles(Struct, frozen=True, omit_defaults=True, gc=False):
    """Paths as the contract writes them: each ${NAME} is still to be resolved. With none, the defaults apply."""

    ca_file: str | None = None
    """The only authorities to trust."""
    cert_file: str | None = None
    key_file: str | None = None
    """None if the key is in `cert_file`."""
    key_password: str | None = None
    also_trusts_defaults: bool = False
    """The default authorities count beside those of `ca_file`."""

    def __repr__(self) -> str:
        return f"TlsFiles({self.ca_file!r}, {self.cert_file!r}, {self.key_file!r})"  # without the password
