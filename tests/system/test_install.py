"""The demo, from the checkout and from a wheel."""

import subprocess
import sys
import zipfile

import pytest

from tests.testbed import ROOT
from tests.testbed.ports import free_port


@pytest.mark.model
@pytest.mark.usefixtures("minilm")
def test_the_demo_tells_the_whole_story_from_the_wheel_alone(airlock, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    airlock.env |= {"PYTHONPATH": str(tmp_path / "site"), "TMPDIR": str(tmp_path)}
    assert airlock("-c", "import airlock; print(airlock.__file__)", program=sys.executable).stdout.startswith(
        str(tmp_path)
    )

    told = airlock("demo").stdout

    for part in ("refund_fee, by rule", "send_reset_link, by model", "DISAGREEMENT", "FACT_VIOLATION", "BREAKER_OPEN"):
        assert part in told
    assert "so only 23 are paid, and 977 are held" in " ".join(told.split())
    assert "send_invoice, by rule" in told.split("A person approves them")[1]
    suggested = told.split("What to try next")[1].strip().split("\n\n")[0].splitlines()
    assert len(suggested) == 4
    for command in suggested:
        airlock("-c", command, program="/bin/sh")


@pytest.mark.long
def test_without_the_model_the_demo_says_so_and_shows_the_rest(airlock, tmp_path):
    nothing_listens = f"http://127.0.0.1:{free_port()}"
    airlock.env |= {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_ENDPOINT": nothing_listens}
    airlock.env |= {"TMPDIR": str(tmp_path), "NO_PROXY": "127.0.0.1"}

    told = " ".join(airlock("demo").stdout.split())

    assert "could not be downloaded" in told
    assert "FACT_VIOLATION" in told
    assert "BREAKER_OPEN" in told
