"""`--help`, and the settings that it leaves out."""

import subprocess
import sys
from dataclasses import fields

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from airlock.cli.commands import cli
from airlock.settings import Settings

FLAGS = {f"--{field.name.replace('_', '-')}": f"AIRLOCK_{field.name.upper()}" for field in fields(Settings)}
OWN_SETTINGS = {
    ("serve",): {"--host", "--port", "--metrics-port"},
    ("migrate",): {"--partitions", "--replicas", "--topic-retention"},
}


def invoke(*arguments, **env):
    return CliRunner().invoke(cli, arguments, prog_name="airlock", env=env, catch_exceptions=False)


@pytest.fixture(scope="module")
def commands():
    """The words that name each command -> the command."""
    root, found = get_command(cli), {}
    for name in root.commands:
        command = root.get_command(None, name)
        found |= {(name, each): sub for each, sub in getattr(command, "commands", {}).items()} or {(name,): command}
    return found


def test_the_commands_are_grouped_by_job_on_one_screen():
    lines = invoke("--help").stdout.splitlines()

    assert [line for line in lines if line.endswith(":")] == [
        "Write contracts:",
        "Decide events:",
        "Measure and learn:",
        "Administer:",
    ]
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 80


def test_a_commands_help_has_its_own_options_and_points_to_the_settings(commands):
    for words, command in commands.items():
        lines = invoke(*words, "--help").stdout.splitlines()
        listed = {line.split()[0].rstrip(",") for line in lines if line.startswith("  --")}

        assert listed >= {flag for each in command.params for flag in each.opts[:1] if flag[0] == "-"} - {*FLAGS}, words
        assert listed & {*FLAGS} == OWN_SETTINGS.get(words, set()), words
        assert "`airlock settings`" in lines[-1], words
        assert len(lines) <= 30, words


def test_every_command_takes_every_setting_as_a_flag_and_as_a_variable(commands):
    for words, command in commands.items():
        assert {each.opts[0]: each.envvar for each in command.params if each.envvar} == FLAGS, words


def test_a_flag_is_read_before_or_after_an_argument_and_wins_over_its_variable(tmp_path):
    invoke("init", str(tmp_path), AIRLOCK_TENANT="a")
    invoke("init", "--tenant", "b", str(tmp_path), AIRLOCK_TENANT="ignored")
    invoke("init", str(tmp_path), "--tenant=c")

    assert sorted(each.name for each in tmp_path.iterdir()) == ["a", "b", "c"]


def test_settings_lists_every_flag_with_its_variable_and_shows_no_value():
    listed = invoke("settings", AIRLOCK_KEY="a secret").stdout

    assert {line.split()[0]: line.split()[2] for line in listed.splitlines() if line.startswith("--")} == FLAGS
    assert "a secret" not in listed


def test_a_misspelt_command_gets_a_suggestion():
    assert "Did you mean 'review'" in invoke("reveiw").stderr


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from airlock.cli.commands import cli; cli(['--help'], standalone_mode=False)", "airlock.operations asyncio"),
        ("import airlock.cli.check", "airlock.operations"),
        ("import airlock.cli.serve", "airlock.console.routes airlock.console.pages jinja2"),
    ],
    ids=["help", "check", "serve"],
)
def test_a_command_loads_no_more_than_it_needs(code, unwanted):
    script = f"{code}; import sys; print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout

    assert set(loaded.splitlines()[-1].split()) & set(unwanted.split()) == set()
