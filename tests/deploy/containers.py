"""Runs what a container would, as a local process: the Dockerfile's defaults under a manifest's command and variables.

Test servers listen on loopback only, and these share one machine, so AIRLOCK_HOST and the ports are overridden.
Nothing else is. A folder stands in for the container's root, and the packages that the image lacks cannot be imported.
"""

import json
import os
import re
import subprocess
from pathlib import Path

from tests.deploy.manifests import container_of
from tests.support.command import Command, Server
from tests.testbed import ROOT
from tests.testbed.ports import free_port

_BUILD, _, _FINAL = (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")
LEFT_OUT = re.findall(r"grep -v '\^(.*)=='", _BUILD)


def instruction(name):
    """Its arguments in the Dockerfile's last stage."""
    return " ".join(re.findall(rf"^{name} (.*)", _FINAL, re.MULTILINE))


IMAGE_ENV = dict(pair.split("=", 1) for pair in instruction("ENV").split())


class Container:
    def __init__(self, root, entrypoint, arguments, env):
        self._root = root
        self._command = [*(entrypoint or json.loads(instruction("ENTRYPOINT"))), *(arguments or [])]
        self.home = self.path(instruction("WORKDIR"))
        self.home.mkdir()
        modules = [name.removesuffix("-core") for name in LEFT_OUT]
        (root / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({modules}))\n")
        self._port, self._metrics_port = free_port(), free_port()
        self._env = {
            **IMAGE_ENV,
            **env,
            "AIRLOCK_HOST": "127.0.0.1",
            "AIRLOCK_PORT": str(self._port),
            **({"AIRLOCK_METRICS_PORT": str(self._metrics_port)} if "AIRLOCK_METRICS_PORT" in env else {}),
            # Where this machine has what the image has in /opt/airlock.
            "PATH": os.pathsep.join([str(Command.programs), os.defpath]),
            "PYTHONPATH": os.pathsep.join([str(root), str(ROOT / "services")]),
        }
        self.server = None

    def path(self, inside):
        path = self._root / Path(inside).relative_to("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def run(self, *command):
        """Its own command, or another as `exec` would run it."""
        options = {"cwd": self.home, "env": self._env, "capture_output": True, "text": True, "timeout": 120}
        done = subprocess.run(command or self._command, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def __enter__(self):
        log = self._root / "output.log"
        with log.open("w") as output:
            process = subprocess.Popen(self._command, cwd=self.home, env=self._env, stdout=output, stderr=output)
        self.server = Server(process, self._port, log, self._metrics_port)
        return self

    def __exit__(self, *_):
        self.server.kill()


def from_pod(root, pod, config_maps, secrets):
    """Like a kubelet, it fails on a Secret or a ConfigMap that is missing and not optional."""

    def contents(reference, known):
        return known.get(reference["name"], {}) if reference.get("optional") else known[reference["name"]]

    spec, env = container_of(pod), {}
    for source in spec["envFrom"]:
        [(kind, reference)] = source.items()
        env |= contents(reference, {"configMapRef": config_maps, "secretRef": secrets}[kind])
    env |= {each["name"]: each["value"] for each in spec.get("env", [])}
    container = Container(root, spec.get("command"), spec.get("args"), env)
    volumes = {each["name"]: each for each in pod["spec"]["volumes"]}
    for mount in spec["volumeMounts"]:
        if reference := volumes[mount["name"]].get("configMap"):
            _project(container.path(mount["mountPath"]), contents(reference, config_maps))
    return container


def from_compose(root, service, addresses):
    """`addresses` has the test servers' in place of those that only Compose's network knows."""
    env = {name: addresses.get(name, value) for name, value in service["environment"].items()}
    container = Container(root, service.get("entrypoint"), service.get("command"), env)
    for volume in service.get("volumes", []):
        container.path(volume["target"]).symlink_to(volume["source"])
    return container


def _project(folder, files):
    """A ConfigMap's files are links into a hidden folder."""
    (folder / "..data").mkdir(parents=True)
    for name, text in files.items():
        (folder / "..data" / name).write_text(text)
        (folder / name).symlink_to(Path("..data", name))
