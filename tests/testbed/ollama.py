"""Ollama, serving a model that is quick on a CPU and often wrong. It is always a local program."""

import os
import shutil
import signal
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tests.testbed import TOOLS, Missing
from tests.testbed.ports import free_port
from tests.testbed.program import Program

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = "smollm2-135m-instruct"
MODELFILE = f'''\
# {MODEL}, from {REPOSITORY}
FROM .
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop <|im_start|>
PARAMETER stop <|im_end|>
PARAMETER num_ctx 2048
# Ends a reply that rambles, if the request has no max_tokens.
PARAMETER num_predict 256
# Threads wait for each other at every layer, which is many times slower than one thread on a busy machine.
PARAMETER num_thread 1
'''

CONDA_PREFIX = TOOLS / "ollama"
FETCHED = CONDA_PREFIX / "fetched"  # written last, so it marks a complete folder
HOME = TOOLS / "ollama-home"
CREATED = HOME / "Modelfile"  # written after the model, so it marks a complete folder


@contextmanager
def ollama():
    """Yield a server with `base_url` (OpenAI-compatible), `model`, `pid`, `stop()` and `start()`."""
    if not (program := find_program()):
        raise Missing("Ollama: install it or micromamba, then run python -m tests.testbed.fetch")
    if not has_model():
        raise Missing(f"Ollama: run python -m tests.testbed.fetch, which downloads {REPOSITORY}")
    with (
        TemporaryDirectory(prefix="airlock-ollama-") as folder,
        LocalOllama(program, Path(folder), free_port()) as server,
    ):
        yield server


def find_program():
    """Return the path of `ollama`, or None."""
    if installed := shutil.which("ollama"):
        return Path(installed).absolute()
    return CONDA_PREFIX / "bin" / "ollama" if FETCHED.exists() else None


def has_model():
    return CREATED.exists() and CREATED.read_text() == MODELFILE


class LocalOllama(Program):
    stop_signal = signal.SIGTERM  # the server ends its runners and waits for them
    model = MODEL

    def __init__(self, program, folder, port):
        self.base_url = f"http://127.0.0.1:{port}/v1"
        # The user's own Ollama settings must not reach this server.
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("OLLAMA_")} | {
            "HOME": str(HOME),
            "TMPDIR": str(folder),
            "OLLAMA_HOST": f"127.0.0.1:{port}",
            "OLLAMA_MODELS": str(HOME / "models"),
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_NOPRUNE": "1",  # several servers may share the models folder
        }
        super().__init__("Ollama", [program, "serve"], folder, env=self.env, process_group=0)

    def ready(self):
        try:
            return httpx.get(f"{self.base_url}/models", timeout=5, trust_env=False).is_success
        except httpx.TransportError:
            return False

    def stop(self):
        """End the server and its runners. Does nothing if it is stopped."""
        if (group := self.pid) is None:
            return
        try:
            super().stop()
        finally:
            # A server that crashed or had to be killed leaves its runners behind, in the group that it led.
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
