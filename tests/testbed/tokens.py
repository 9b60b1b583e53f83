"""Signed access tokens, as an OAuth server issues them."""

import json
import subprocess
import time
from base64 import urlsafe_b64encode

AUDIENCE = "kafka"


class TokenIssuer:
    """Its public key is in the file `keys`, as a JWKS."""

    def __init__(self, folder):
        self._key, self.keys = folder / "issuer.key", folder / "jwks.json"
        _openssl("genrsa", "-out", self._key, "2048")
        modulus = bytes.fromhex(_openssl("rsa", "-in", self._key, "-noout", "-modulus").decode().partition("=")[2])
        key = {"kty": "RSA", "kid": "1", "use": "sig", "alg": "RS256", "n": _encoded(modulus), "e": "AQAB"}
        self.keys.write_text(json.dumps({"keys": [key]}))

    def answer(self, user, seconds=3_600, audience=AUDIENCE):
        """The body of a token server's response."""
        now = int(time.time())
        parts = {"alg": "RS256", "kid": "1"}, {"sub": user, "aud": audience, "iat": now, "exp": now + seconds}
        signed = ".".join(_encoded(json.dumps(part).encode()) for part in parts)
        signature = _openssl("dgst", "-sha256", "-sign", self._key, given=signed.encode())
        return {"access_token": f"{signed}.{_encoded(signature)}", "token_type": "Bearer", "expires_in": seconds}


def _encoded(content):
    return urlsafe_b64encode(content).decode().rstrip("=")


def _openssl(*arguments, given=b""):
    return subprocess.run(["openssl", *arguments], input=given, capture_output=True, check=True).stdout
