"""Fill .tools/ with the programs that tests start where no Docker engine answers.

A program that cannot be had is no failure here: the tests that need it say so.
"""

import argparse
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

from tests.testbed import TOOLS, Missing, containers, kafka, postgres
from tests.testbed.program import run

POM = Path(__file__).with_name("pom.xml")


def fetch_kafka():
    if not shutil.which("java"):
        raise Missing("Kafka: install Java 17 or later")
    if kafka.FETCHED.exists() and kafka.FETCHED.read_bytes() == POM.read_bytes():
        return
    if not shutil.which("mvn"):
        raise Missing("Kafka: install Maven, which fetches the jars")
    kafka.FETCHED.unlink(missing_ok=True)
    copy = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={kafka.JARS}"]
    _fill("Kafka", kafka.JARS, ["mvn", "--batch-mode", "--quiet", "--file", POM, *copy])
    shutil.copyfile(POM, kafka.FETCHED)


def fetch_postgres():
    if postgres.find_programs():
        return
    if not shutil.which("micromamba"):
        raise Missing("PostgreSQL: install it, or install micromamba, which fetches it")
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", postgres.CONDA_PREFIX]
    package = ["--override-channels", "--channel", "conda-forge", "postgresql"]
    _fill("PostgreSQL", postgres.CONDA_PREFIX, [*create, *package])
    postgres.FETCHED.touch()


def _fill(name, folder, command):
    print(f"Fetching {name} into {folder}...", flush=True)
    shutil.rmtree(folder, ignore_errors=True)  # another release, or what an interrupted run left
    try:
        run(command, seconds=900)
    except subprocess.SubprocessError as error:
        log = folder.with_suffix(".log")
        log.write_bytes(error.output or b"")
        raise Missing(f"{name}: {command[0]} did not succeed; see {log}") from error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--local", action="store_true", help="fetch even if a Docker engine answers")
    if not parser.parse_args().local and containers.engine_answers():
        return
    TOOLS.mkdir(exist_ok=True)
    with FileLock(TOOLS / "fetch.lock", timeout=1800):
        for fetch in (fetch_kafka, fetch_postgres):
            try:
                fetch()
            except Missing as missing:
                print(f"Missing {missing}")


if __name__ == "__main__":
    main()
