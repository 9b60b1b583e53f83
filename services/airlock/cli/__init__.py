"""The `airlock` command: a client of the console's API, over HTTP or in process.

Only `commands` is imported at start. Each command imports its own work, so that `--help` is quick.
"""

import gc
import io
import sys


def collect_less_often() -> None:
    """A batch makes many objects and almost no cycles, and so do imports. Python's own threshold is 700."""
    gc.set_threshold(100_000)


def main() -> None:
    collect_less_often()
    from airlock.cli.commands import cli
    from airlock.cli.outline import outline

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    named = next((argument for argument in sys.argv[1:] if not argument.startswith("-")), None)
    outline(cli, named)(prog_name="airlock")
