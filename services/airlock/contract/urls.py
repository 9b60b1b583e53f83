"""Database URLs as people write them."""

from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from airlock.flow.errors import UsageError


def database_url(written: str, folder: str | None = None) -> URL:
    """The URL with the driver that Airlock ships, and an absolute path. An error never quotes it."""
    try:
        url = make_url(written)
    except (ArgumentError, ValueError):
        raise UsageError("not a database URL; write sqlite:///FILE or postgresql://USER@HOST/NAME") from None
    backend = url.get_backend_name()
    if backend in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise UsageError(f"{backend} databases are not supported; use SQLite or PostgreSQL")
    if not url.database or url.database == ":memory:":
        raise UsageError("a SQLite URL needs a file, as in sqlite:///shop.db")
    return url.set(drivername="sqlite", database=str(Path(folder or ".", url.database).absolute()))
