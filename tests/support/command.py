"""The `airlock` command in processes of its own."""

import json
import os
import re
import subprocess
import sys
from itertools import count
from pathlib import Path

import httpx

from tests.testbed.ports import free_port
from tests.testbed.waiting import wait_until

AIRLOCK = str(Path(sys.executable).with_name("airlock"))


class Server:
    def __init__(self, process, port, log):
        self.process = process
        self.url = f"http://127.0.0.1:{port}"
        self.log = log

    def get(self, path):
        return httpx.get(self.url + path, trust_env=False)

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def wait_until_ready(self):
        wait_until(self.is_ready, "the server", 120)
        return self

    def handled(self, stage):
        prefix = f'airlock_messages_total{{stage="{stage}"}} '
        lines = self.get("/metrics").text.splitlines()
        return next(float(line.removeprefix(prefix)) for line in lines if line.startswith(prefix))

    def sign_in_link(self):
        return wait_until(lambda: re.search(r"Sign in at (\S+)", self.log.with_suffix(".out").read_text()), "the link")[
            1
        ]

    def kill(self):
        self.process.kill()
        self.process.wait()


class Command:
    programs = Path(AIRLOCK).parent

    def __init__(self, folder, patience=600):
        self._patience = patience
        self.folder = folder
        self.env = {}
        self._servers = []
        self._numbers = count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.kill()

    def use(self, settings):
        self.env |= {f"AIRLOCK_{name.upper()}": str(value) for name, value in settings.items()}

    def __call__(self, *arguments, status=0, program=AIRLOCK):
        done = subprocess.run(
            [program, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | self.env,
            capture_output=True,
            text=True,
            timeout=self._patience,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments, status=0):
        return [json.loads(line) for line in self(*arguments, "--json", status=status).stdout.splitlines()]

    def serve(self, *arguments, program=None):
        port, log = free_port(), self.folder / f"serve-{next(self._numbers)}.log"
        with log.open("w") as errors, log.with_suffix(".out").open("w") as output:
            command = [*(program or [AIRLOCK]), "serve", *map(str, arguments), "--port", str(port)]
            process = subprocess.Popen(
                command, cwd=self.folder, env=os.environ | self.env, stdout=output, stderr=errors
            )
        self._servers.append(Server(process, port, log))
        return self._servers[-1]

    def write_events(self, events, name="events.jsonl"):
        (self.folder / name).write_text("".join(json.dumps(event) + "\n" for event in events))
        return name
