"""The `airlock` command: a client of the console's API, over HTTP or in process.

Only `commands` is imported at start. Each command imports its own work, so that `--help` is quick.
"""


def main() -> None:
    from airlock.cli.commands import cli

    cli(prog_name="airlock")
