"""Certificates for the servers that speak TLS."""

import shutil

from tests.testbed import Missing
from tests.testbed.program import run


def certificate(folder, name):
    """Make one for 127.0.0.1 that is its own authority, and return its file and its key's."""
    if not shutil.which("openssl"):
        raise Missing("openssl: install it")
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, "-out", cert, "-keyout", key])
    return cert, key
