"""Fill .tools/ with the programs that tests start: PostgreSQL only where no Docker engine answers.

A program that cannot be had is no failure here: the tests that need it say so.
"""

import argparse
import shutil
import subprocess
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from tests.testbed import TOOLS, Missing, containers, debezium, kafka, kubernetes, ollama, postgres, prometheus
from tests.testbed.ports import free_port
from tests.testbed.program import run

POM = Path(__file__).with_name("pom.xml")
_MAVEN = threading.Lock()  # two at once would download the same plug-ins into one local repository
MODEL_FILES = ["config.json", "generation_config.json", "model.safetensors", "*token*.json"]


def fetch_kafka():
    if not shutil.which("java"):
        raise Missing("Kafka: install Java 17 or later")
    if kafka.FETCHED.exists() and kafka.FETCHED.read_bytes() == POM.read_bytes():
        return
    if not shutil.which("mvn"):
        raise Missing("Kafka: install Maven, which fetches the jars")
    kafka.FETCHED.unlink(missing_ok=True)
    _copy_jars("Kafka", POM, kafka.JARS)
    shutil.copyfile(POM, kafka.FETCHED)


def fetch_debezium():
    with suppress(Missing):
        debezium.require_jars()
        return
    if not (shutil.which("javac") and shutil.which("mvn")):
        raise Missing("Debezium: install a JDK, 17 or later, and Maven")
    _copy_jars("Debezium", debezium.SOURCE / "pom.xml", debezium.JARS)
    run(["javac", "-cp", debezium.JARS / "*", "-d", debezium.JARS, debezium.SOURCE / "Capture.java"])
    debezium.FETCHED.write_bytes(debezium.version())


def fetch_postgres():
    if postgres.find_programs():
        return
    _install("PostgreSQL", postgres.CONDA_PREFIX, "postgresql")
    postgres.FETCHED.touch()


def fetch_ollama():
    if not ollama.find_program():
        _install("Ollama", ollama.CONDA_PREFIX, "ollama=*=cpu*")  # the GPU builds bring gigabytes of libraries
        ollama.FETCHED.touch()
    if ollama.has_model():
        return
    print(f"Fetching {ollama.REPOSITORY} into {ollama.HOME}...", flush=True)
    ollama.CREATED.unlink(missing_ok=True)
    shutil.rmtree(ollama.HOME, ignore_errors=True)  # another model, or what an interrupted run left
    ollama.HOME.mkdir(exist_ok=True)
    try:
        with TemporaryDirectory(dir=ollama.HOME) as folder:
            _create_model(Path(folder))
    except Exception as error:  # the hub, its HTTP client, the server and the command each have their own
        log = ollama.HOME.with_suffix(".log")
        log.write_text("".join(traceback.format_exception(error)))
        raise Missing(f"Ollama: could not download and import {ollama.REPOSITORY}; see {log}") from error
    ollama.CREATED.write_text(ollama.MODELFILE)


def fetch_prometheus():
    """Debian's packages are unpacked and not installed, which needs no root and starts no service."""
    with suppress(Missing):
        prometheus.program("promtool")
        prometheus.program("alertmanager", "prometheus-alertmanager")
        return
    if not shutil.which("apt-get"):
        raise Missing("Prometheus: install it, and Alertmanager")
    unpack = f'apt-get download {" ".join(prometheus.PACKAGES)} && for each in *.deb; do dpkg -x "$each" "$0"; done'
    with TemporaryDirectory() as downloads:
        _fill("Prometheus", prometheus.UNPACKED, ["sh", "-c", unpack, prometheus.UNPACKED], cwd=downloads)
    # It has no option for where its templates are. A path of the same length makes it look in its working folder.
    alertmanager = prometheus.UNPACKED / "usr" / "bin" / "prometheus-alertmanager"
    alertmanager.write_bytes(alertmanager.read_bytes().replace(b"/usr/share/prometheus/", b"usr//share/prometheus/"))


def fetch_kubernetes():
    if not kubernetes.FETCHED.exists():
        _install("Kubernetes and Compose", kubernetes.CONDA_PREFIX, *kubernetes.PACKAGES)
        kubernetes.FETCHED.touch()


def _create_model(folder):
    from huggingface_hub import snapshot_download  # slow to import, and needed once
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    source = folder / "source"
    # Plain files, because Ollama refuses the links in the hub's cache.
    snapshot_download(ollama.REPOSITORY, local_dir=source, allow_patterns=MODEL_FILES)
    (source / "Modelfile").write_text(ollama.MODELFILE)
    program = ollama.find_program()
    with ollama.LocalOllama(program, folder, free_port()) as server:
        run([program, "create", ollama.MODEL], seconds=300, cwd=source, env=server.env)


def _copy_jars(name, pom, folder):
    copy = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={folder}"]
    with _MAVEN:
        _fill(name, folder, ["mvn", "--batch-mode", "--quiet", "--file", pom, *copy])


def _install(name, prefix, *packages):
    if not shutil.which("micromamba"):
        raise Missing(f"{name}: install it, or install micromamba, which fetches it")
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix]
    _fill(name, prefix, [*create, "--override-channels", "--channel", "conda-forge", *packages])


def _fill(name, folder, command, **options):
    print(f"Fetching {name} into {folder}...", flush=True)
    shutil.rmtree(folder, ignore_errors=True)  # another release, or what an interrupted run left
    try:
        run(command, seconds=900, **options)
    except subprocess.SubprocessError as error:
        log = folder.with_suffix(".log")
        log.write_bytes(error.output or b"")
        raise Missing(f"{name}: {command[0]} did not succeed; see {log}") from error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--local", action="store_true", help="fetch even if a Docker engine answers")
    local = parser.parse_args().local or not containers.engine_answers()
    fetches = [fetch_ollama, fetch_prometheus, fetch_kubernetes, fetch_kafka, fetch_debezium]
    fetches += [fetch_postgres] if local else []
    TOOLS.mkdir(exist_ok=True)
    with FileLock(TOOLS / "fetch.lock", timeout=1800), ThreadPoolExecutor() as pool:
        for fetched in [pool.submit(fetch) for fetch in fetches]:
            try:
                fetched.result()
            except Missing as missing:
                print(f"Missing {missing}")


if __name__ == "__main__":
    main()
