"""The `airlock` command: a client of the console's API, over HTTP or in process.

Only `commands` is imported at start. Each command imports its own work, so that `--help` is quick.
"""

import io
import sys


def main() -> None:
    from airlock.cli.commands import cli

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    cli(prog_name="airlock")
