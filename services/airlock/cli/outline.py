"""Typer builds every flag of every command before it runs one, which takes a quarter of a second."""

from copy import copy
from inspect import getdoc

import typer


def outline(whole: typer.Typer, wanted: str | None) -> typer.Typer:
    """The same commands, of which all but the wanted one have only their names and their summaries."""
    outlined = copy(whole)
    outlined.registered_commands, outlined.registered_groups = [], []
    for command in whole.registered_commands:
        assert command.callback
        if (name := command.name or command.callback.__name__) == wanted:
            outlined.registered_commands.append(command)
        else:
            _mention(outlined, name, getdoc(command.callback))
    for group in whole.registered_groups:
        assert group.typer_instance
        if group.name == wanted:
            outlined.registered_groups.append(group)
        else:
            _mention(outlined, group.name, group.typer_instance.info.help)
    return outlined


def _mention(outlined: typer.Typer, name: str | None, description: str | None) -> None:
    outlined.command(name, short_help=(description or "").partition("\n")[0])(lambda: None)
