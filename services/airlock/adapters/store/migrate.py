"""Brings the store's tables to this release's version."""

from pathlib import Path

from sqlalchemy import inspect, text

from airlock.adapters.store.database import Store, Transaction
from airlock.adapters.store.tables import metadata
from airlock.domain.errors import UsageError

VERSION = "0023"
"""The newest migration. Knowing it saves loading Alembic at each start; a test keeps the two equal."""

VERSION_TABLE = "airlock_version"
SCRIPTS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x4149524C
_TRY_TO_LOCK = """
    DO $$ DECLARE usual text := current_setting('lock_timeout'); BEGIN
        PERFORM set_config('lock_timeout', '300ms', true);
        FOR attempt IN 1..60 LOOP
            BEGIN LOCK TABLE {}; EXIT; EXCEPTION WHEN lock_not_available OR deadlock_detected THEN NULL; END;
        END LOOP;
        PERFORM set_config('lock_timeout', usual, true);
    END $$
"""
"""A failed attempt releases what it took. If all fail, the migration goes on, and waits for each lock in its turn."""


def migrate(store: Store) -> None:
    if _version(store) == VERSION:
        return
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    with store.transaction() as transaction:
        if not store.is_sqlite:
            transaction.connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
            _lock_tables(transaction)
        config.attributes["connection"] = transaction.connection
        command.upgrade(config, "head")


def _lock_tables(transaction: Transaction) -> None:
    """Running services lock them in other orders, so a migration that locked each in its turn could lose a deadlock."""
    present = inspect(transaction.connection).get_table_names()
    if names := ", ".join(f'"{name}"' for name in present if name in metadata.tables):
        transaction.connection.execute(text(_TRY_TO_LOCK.format(names)))


def require_migrated(store: Store) -> None:
    if _version(store) != VERSION:
        raise UsageError("the store's tables are missing or out of date; run `airlock migrate`")


def has_tables(store: Store) -> bool:
    return _version(store) is not None


def _version(store: Store) -> str | None:
    with store.reading() as transaction:
        if not inspect(transaction.connection).has_table(VERSION_TABLE):
            return None
        version: str | None = transaction.connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if version and version > VERSION:
        raise UsageError(f"the store is at version {version}, from a later release than this; upgrade Airlock")
    return version
