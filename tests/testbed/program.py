"""A server run as a child process."""

import signal
import subprocess

from tests.testbed.waiting import wait_until


class Program:
    """Starts one process and stops that one alone. Subclasses say when it is `ready`."""

    stop_signal = signal.SIGKILL

    def __init__(self, name, command, folder, **popen_options):
        self._name = name
        self._command = command
        self._options = {"cwd": folder, **popen_options}
        self._log = folder / "output.log"
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def pid(self):
        """Changes with each start, and is None while stopped."""
        return self._process.pid if self._process else None

    def ready(self):
        raise NotImplementedError

    def output(self):
        """What the program has printed since its last start."""
        return self._log.read_text(errors="replace")

    def start(self):
        """Return once the server serves. Does nothing if it is running."""
        if self._process and self._process.poll() is None:
            return
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._options
            )
        try:
            wait_until(self._started, f"{self._name} to start", 120)
        except BaseException as error:
            self.stop()
            error.add_note(self.output()[-4000:])
            raise

    def stop(self):
        """End the server as a crash would, and keep its data. Does nothing if it is stopped."""
        if self._process is None:
            return
        self._process.send_signal(self.stop_signal)
        try:
            self._process.wait(15)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait(15)
        self._process = None

    def _started(self):
        if (status := self._process.poll()) is not None:
            raise RuntimeError(f"{self._name} exited with status {status} while starting")
        return self.ready()


def run(command, seconds=120, **options):
    """Run a command to its end, in silence unless it fails."""
    try:
        subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=seconds,
            check=True,
            **options,
        )
    except subprocess.SubprocessError as error:
        error.add_note((error.output or b"").decode(errors="replace")[-4000:])
        raise
