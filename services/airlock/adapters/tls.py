"""TLS contexts for clients. There is one for each set of files, and a new one as soon as a file has changed.

Pools keep connections by their context, so none is shared between two client certificates or two sets of authorities.
"""

import os
import ssl
import stat
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from airlock.adapters.threads import on_own_thread
from airlock.contract.secrets import Address
from airlock.domain.errors import UsageError
from airlock.domain.tls import TlsFiles

VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")

_DEFAULTS = TlsFiles()
_HANDSHAKE, _SESSION_TICKET, _CERTIFICATE_REQUEST = 22, 4, 13
_REFUSALS = {
    "CERTIFICATE_REQUIRED": "asks for a client certificate (cert_file)",
    "UNKNOWN_CA": "does not trust the authority of the client certificate",
    "CERTIFICATE_EXPIRED": "says that the client certificate has expired",
    "CERTIFICATE_REVOKED": "says that the client certificate is revoked",
    **dict.fromkeys(
        ("BAD_CERTIFICATE", "UNSUPPORTED_CERTIFICATE", "CERTIFICATE_UNKNOWN", "ACCESS_DENIED", "DECRYPT_ERROR"),
        "refused the client certificate, or asks for one (cert_file)",
    ),
    "HANDSHAKE_FAILURE": "refused the TLS handshake; it may ask for a client certificate (cert_file)",
}
"""The alerts with which a server ends a handshake, so before it has read any request."""

_contexts: dict[TlsFiles, tuple[object, Future[ssl.SSLContext]]] = {}


def tls_context(files: TlsFiles | None = None) -> Future[ssl.SSLContext]:
    """Never blocks: files are loaded on a thread. It, or its result, raises UsageError."""
    files = files or _DEFAULTS
    version = _version(files)
    loaded, context = _contexts.get(files, (None, None))
    if context is None or loaded != version or (context.done() and context.exception()):
        context = on_own_thread("tls", _load, files)
        _contexts[files] = (version, context)
    return context


class Renewing(ssl.SSLContext):
    """For a client that keeps one context for good: each of its connections gets the files as they are now."""

    def __new__(cls, files: TlsFiles) -> Self:
        return super().__new__(cls, ssl.PROTOCOL_TLS_CLIENT)

    def __init__(self, files: TlsFiles) -> None:
        self._files, self._current = files, tls_context(files).result()

    def wrap_bio(self, *arguments: Any, **keywords: Any) -> ssl.SSLObject:
        with suppress(UsageError):  # files that are half replaced must not end the client
            self._current = tls_context(self._files).result()
        return self._current.wrap_bio(*arguments, **keywords)


def awaits_verdict(connection: ssl.SSLObject | ssl.SSLSocket | None) -> bool:
    """Whether the server has asked for a client certificate, and has not shown yet that it accepts the answer.

    With TLS 1.3 the client's handshake ends before the server has judged it. Most servers then send a session ticket.
    """
    return bool(getattr(connection, "awaits_verdict", False) and connection and connection.version() == "TLSv1.3")


def was_asked_for_certificate(connection: ssl.SSLSocket) -> bool:
    return hasattr(connection, "awaits_verdict")


def _note(connection: Any, direction: str, version: int, content: int, message: int, data: bytes) -> None:
    if content == _HANDSHAKE and message == _CERTIFICATE_REQUEST:
        connection.awaits_verdict = True
    elif content == _HANDSHAKE and message == _SESSION_TICKET and was_asked_for_certificate(connection):
        connection.awaits_verdict = False


def refusal(error: BaseException | None, files: TlsFiles | None = None) -> str | None:
    """Why one side refused the other's certificate, if that is what lies behind the error."""
    while error and not (isinstance(error, ssl.SSLError) and hasattr(error, "reason")):
        error = error.__cause__
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its server's certificate is not trusted ({_distrust(error, files or _DEFAULTS)})"
    said = _REFUSALS.get((getattr(error, "reason", None) or "").partition("_ALERT_")[2])
    return said and f"its server {said}"


def _distrust(error: ssl.SSLCertVerificationError, files: TlsFiles) -> str:
    if "mismatch" in error.verify_message:  # the text quotes the host, which may come from a secret
        return "it is for another host"
    if "expired" in error.verify_message or "not yet valid" in error.verify_message:
        return error.verify_message
    if files.ca_file:
        return f"{error.verify_message}; check ca_file"
    for name, path in _named_by_variables().items():
        if not os.access(path, os.R_OK):
            return f"{error.verify_message}; {name} names {path}, which cannot be read"
    return f"{error.verify_message}; name its authority in ca_file or SSL_CERT_FILE"


def _named_by_variables() -> dict[str, str]:
    return {name: path for name in VARIABLES if (path := os.environ.get(name))}


def _paths(files: TlsFiles) -> dict[str, str]:
    written = {"ca_file": files.ca_file, "cert_file": files.cert_file, "key_file": files.key_file}
    return {key: Address(path).resolve() for key, path in written.items() if path}


def _version(files: TlsFiles) -> object:
    """Differs once a file is rewritten or replaced, or a link leads to another, as when Kubernetes renews a Secret."""
    uses_defaults = not files.ca_file or files.also_trusts_defaults
    found: list[object] = [os.getpid()]  # a forked child does not inherit a thread that is loading
    for path in (*_paths(files).values(), *(dict.fromkeys(_named_by_variables().values()) if uses_defaults else ())):
        with suppress(OSError, ValueError):
            status = Path(path).stat()
            found.append((path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return found


def _load(files: TlsFiles) -> ssl.SSLContext:
    """An error quotes a path as it is written, since a variable might hold a key by mistake."""
    paths, context = _paths(files), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an intermediate authority may be trusted without its root
    context._msg_callback = _note  # type: ignore[attr-defined]  # no public hook shows a request for a certificate
    for key, path in paths.items():
        if fault := _unreadable(path):
            raise UsageError(f"its {key}, {getattr(files, key)}, cannot be read: {fault}")
    if files.ca_file:
        try:
            context.load_verify_locations(paths["ca_file"])
        except OSError:
            raise UsageError(f"its ca_file, {files.ca_file}, holds no certificate in PEM form") from None
    if not files.ca_file or files.also_trusts_defaults:
        _trust_defaults(context)
    if files.cert_file:
        _identify(context, files, paths)
    return context


def _unreadable(path: str) -> str | None:
    try:
        if not stat.S_ISREG(Path(path).stat().st_mode):
            return "it is not a file"
        Path(path).open("rb").close()
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or "it is not a path"
    return None


def _trust_defaults(context: ssl.SSLContext) -> None:
    """The system's authorities, and those of every standard variable that is set. With none at all, Mozilla's."""
    context.load_default_certs()  # OpenSSL puts SSL_CERT_FILE and SSL_CERT_DIR in the place of the system's
    named = _named_by_variables()
    own = {named.pop(name, None) for name in VARIABLES[:2]} - {None}
    if not (own or context.cert_store_stats()["x509_ca"]):
        import certifi

        context.load_verify_locations(certifi.where())
    for path in set(named.values()) - own:
        with suppress(OSError):  # as OpenSSL does with its own. A certificate that is then not trusted names it
            context.load_verify_locations(*((None, path) if Path(path).is_dir() else (path,)))


def _identify(context: ssl.SSLContext, files: TlsFiles, paths: dict[str, str]) -> None:
    def password() -> str:  # without this, OpenSSL would ask at the terminal
        if not files.key_password:
            raise UsageError("the key of its client certificate is encrypted, and it has no key_password")
        return Address(files.key_password).resolve().strip("\r\n")

    try:
        context.load_cert_chain(paths["cert_file"], paths.get("key_file"), password)
    except (OSError, ValueError) as error:
        if getattr(error, "reason", None) in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise UsageError(f"its key is not that of its cert_file, {files.cert_file}") from None
        key = f"key_file, {files.key_file}," if files.key_file else "the same file"
        raise UsageError(
            f"its cert_file, {files.cert_file}, must hold a certificate and {key} its key, both in PEM form"
            + ", and key_password must open the key" * bool(files.key_password)
        ) from None
