"""Standard input as a file, since a file of events is read more than once."""

import codecs
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from airlock.domain.errors import UsageError

_NAME = "standard input"


@contextmanager
def as_a_file(path: Path) -> Iterator[tuple[Path, str]]:
    """The file, and what to call it. Standard input is JSON if it starts with { or [, and otherwise CSV."""
    if str(path) != "-":
        yield path, str(path)
        return
    with TemporaryDirectory(prefix="airlock-") as folder:
        copy = Path(folder, _NAME)
        try:
            with copy.open("w+b") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
                file.seek(0)
                start = file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()
        except OSError as error:
            raise UsageError(f"{_NAME} cannot be copied into {folder}: {error.strerror}") from None
        if not start:  # as when the command before it in a pipe has failed
            raise UsageError(f"{_NAME} is empty")
        yield copy.rename(copy.with_suffix(".json" if start[:1] in b"{[" else ".csv")), _NAME
