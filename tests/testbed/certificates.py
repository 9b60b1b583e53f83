"""Certificates for the servers that speak TLS."""

import shutil
import ssl

from tests.testbed import Missing
from tests.testbed.program import run


def certificate(folder, name):
    """Make one for 127.0.0.1 that is its own authority, and return its file and its key's."""
    return _made(folder, name, "-addext", "subjectAltName=IP:127.0.0.1", kind=["rsa:2048"])


class Authority:
    """A company's own certificate authority. Its certificate is in `file`."""

    def __init__(self, folder, name):
        self._folder = folder
        self.file, self._key = _made(folder, name)

    def issue(self, name, *, host="IP:127.0.0.1"):
        """Make one for a server or a client, and return its file and its key's."""
        extensions = ["-addext", f"subjectAltName={host}", "-addext", "basicConstraints=CA:FALSE"]
        return _made(self._folder, name, *extensions, "-CA", self.file, "-CAkey", self._key)

    def server_context(self, *, clients=None, host="IP:127.0.0.1"):
        """For a server with a certificate of this authority. It lets in only those that `clients` has issued."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue(f"{self.file.stem}-server", host=host))
        if clients:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(clients.file)
        return context

    def client_context(self):
        return ssl.create_default_context(cafile=self.file)


def _made(folder, name, *options, kind=("ec", "-pkeyopt", "ec_paramgen_curve:P-256")):
    if not shutil.which("openssl"):
        raise Missing("openssl: install it")
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    new_key = ["-newkey", *kind, "-nodes", "-keyout", key]
    run(["openssl", "req", "-x509", *new_key, "-subj", f"/CN={name}", *options, "-out", cert])
    return cert, key
