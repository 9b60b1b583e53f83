"""Who may ask for what: keys, and the browser sessions that are made from them."""

import re
import secrets
from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple

from msgspec.structs import asdict, replace

from airlock.contract.problems import unknown
from airlock.flow.clock import Clock
from airlock.flow.errors import NotFound, UsageError
from airlock.flow.flow import NAME_PATTERN
from airlock.store import audit, keys
from airlock.store.audit import Signed
from airlock.store.database import Store, Transaction
from airlock.store.keys import Key, Role

LOCAL = Key(id="", name="local", role="operator")
"""Whoever has the stores themselves."""

LINK = "sign-in link"
SESSION_LASTS = timedelta(hours=12)


class NewKey(Key, frozen=True, kw_only=True):
    key: str
    """Shown this once."""


class Session(NamedTuple):
    key: Key
    name: str
    token: str


class Access:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._own: dict[str, Key] = {}

    def trust(self, named: Mapping[str, str]) -> None:
        """A server's own operator keys, which are in its state folder or its settings and not in the store."""
        self._own |= {keys.hash_of(secret): replace(LOCAL, name=name) for name, secret in named.items()}

    def key(self, secret: str) -> Key | None:
        """Read afresh each time, so that a revocation holds at once in every replica."""
        if own := self._own.get(hashed := keys.hash_of(secret)):
            return own
        with self._store.reading() as transaction:
            return keys.in_force(transaction, hashed)

    def create(self, name: str, role: Role, tenant: str | None, by: Signed) -> NewKey:
        if name in (LOCAL.name, LINK, *(own.name for own in self._own.values())):
            raise UsageError(f"the audit trail uses the name {name} for a server's own key; choose another")
        if tenant and not re.fullmatch(NAME_PATTERN, tenant):
            raise UsageError(f"{tenant!r:.80} cannot be the name of a tenant")
        now, secret = self._clock(), f"alk_{secrets.token_urlsafe(32)}"
        key = Key(id=secrets.token_hex(6), name=name, role=role, tenant=tenant, created_at=now)
        with self._store.transaction() as transaction:
            keys.add(transaction, key, secret, now)
            self._audit(transaction, "key.created", key, by)
        return NewKey(**asdict(key), key=secret)

    def listing(self, tenant: str | None) -> list[Key]:
        with self._store.reading() as transaction:
            return keys.listing(transaction, tenant)

    def revoke(self, tenant: str | None, id_or_name: str, by: Signed) -> Key:
        listed = self.listing(tenant)
        named = [key for key in listed if key.id == id_or_name or (key.name == id_or_name and not key.revoked_at)]
        if not named:
            raise NotFound(unknown("key", id_or_name[:100], [key.name for key in listed if not key.revoked_at]))
        if len(named) > 1:
            raise UsageError(
                f"{len(named)} keys are named {id_or_name}; give one's id: {', '.join(k.id for k in named)}"
            )
        with self._store.transaction() as transaction:
            if keys.revoke(transaction, named[0], self._clock()):
                self._audit(transaction, "key.revoked", named[0], by)
        return replace(named[0], revoked_at=named[0].revoked_at or self._clock())

    def sign_in(self, secret: str, name: str) -> Session | None:
        if (key := self.key(secret)) is None or key.role == "publisher":
            return None
        now, session = self._clock(), Session(key, name or key.name, secrets.token_urlsafe(32))
        with self._store.transaction() as transaction:
            keys.begin_session(transaction, session.token, secret, session.name, now, now + SESSION_LASTS)
            audit.note(transaction, key.tenant or "", "session.begun", now, {"by": session.name, "key": key.name})
        return session

    def session(self, token: str) -> Session | None:
        """It ends with its key."""
        with self._store.reading() as transaction:
            if not (found := keys.session(transaction, token, self._clock())):
                return None
            key = self._own.get(found[0]) or keys.in_force(transaction, found[0])
        return Session(key, found[1], token) if key else None

    def sign_out(self, session: Session) -> None:
        with self._store.transaction() as transaction:
            keys.end_session(transaction, session.token)

    def _audit(self, transaction: Transaction, kind: str, key: Key, by: Signed) -> None:
        entry = {"by": by.name, "key": by.key, "id": key.id, "name": key.name, "role": key.role}
        audit.note(transaction, key.tenant or "", kind, self._clock(), entry)
