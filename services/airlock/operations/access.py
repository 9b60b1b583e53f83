"""Authentication: which key a secret or a browser session stands for, and who signs what it does."""

import secrets
from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple

from msgspec.structs import replace

from airlock.adapters.store import audit, keys
from airlock.adapters.store.audit import Author
from airlock.adapters.store.database import Store
from airlock.adapters.store.keys import Key
from airlock.domain.clock import Clock
from airlock.domain.errors import UsageError
from airlock.domain.signatures import PROVIDER
from airlock.domain.values import signed

LOCAL = Key(id="", name="local", role="operator", on_behalf=True)
"""The caller of a command that opens the stores itself, and so needs no key."""

OPERATOR = "operator"
"""The name of the state folder's key. Whoever can read it could open the stores too."""

LINK = "sign-in link"
SESSION_LASTS = timedelta(hours=12)


class Person(Key, frozen=True, kw_only=True):
    """A caller who signed in with no key of their own."""

    via: str


class Session(NamedTuple):
    key: Key
    token: str

    @property
    def name(self) -> str:
        return self.key.name


def author(caller: Key, named: str) -> Author:
    """The caller signs. A name counts only from a caller that is trusted to give one."""
    if caller.on_behalf and named:
        return Author(signed("name", named), caller.name)
    if caller.on_behalf and not caller.id:  # everyone who has the stores or the state folder is this caller
        raise UsageError("this takes a name, since no key says who you are; sign with --as NAME")
    if isinstance(caller, Person):
        return Author(caller.name, caller.via)
    if caller.sponsor and caller.role != "publisher":  # a publisher's jobs are found by its key's name
        return Author(caller.name, f"{caller.name}, a key from {caller.sponsor}", caller.sponsor)
    return Author(caller.name, caller.name)


def _in_a_browser(key: Key) -> Key:
    """Whoever signs in with a key is its owner, and names nobody else."""
    return Person(id="", name=OPERATOR, role=key.role, via=LINK) if _is_the_link(key) else replace(key, on_behalf=False)


def _is_the_link(key: Key) -> bool:
    return key.name == LINK and not key.id


class Access:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._own: dict[str, Key] = {}

    def trust(self, named: Mapping[str, str]) -> None:
        """A server's own operator keys, which are in its state folder or its settings and not in the store."""
        for name, secret in named.items():
            self._own.setdefault(keys.hash_of(secret), replace(LOCAL, name=name, on_behalf=name == OPERATOR))

    def key(self, secret: str) -> Key | None:
        """Read afresh each time, so that a revocation takes effect at once in every replica."""
        if own := self._own.get(hashed := keys.hash_of(secret)):
            return own
        with self._store.reading() as transaction:
            return keys.in_force(transaction, hashed)

    def is_reserved(self, name: str) -> bool:
        return name in (LOCAL.name, LINK, PROVIDER, *(own.name for own in self._own.values()))

    def sign_in(self, secret: str) -> Session | None:
        if (key := self.key(secret)) is None or key.role == "publisher":
            return None
        now, session = self._clock(), Session(_in_a_browser(key), secrets.token_urlsafe(32))
        with self._store.transaction() as transaction:
            keys.begin_session(transaction, session.token, secret, session.name, now, now + SESSION_LASTS)
            audit.note(transaction, key.tenant or "", "session.begun", now, {"by": session.name, "key": key.name})
        return session

    def session(self, token: str) -> Session | None:
        """None once the session has expired, or its key has been revoked."""
        with self._store.reading() as transaction:
            if not (found := keys.session(transaction, token, self._clock())):
                return None
            key = self._own.get(found[0]) or keys.in_force(transaction, found[0])
        return Session(_in_a_browser(key), token) if key else None

    def sign_out(self, session: Session) -> None:
        with self._store.transaction() as transaction:
            keys.end_session(transaction, session.token)
