"""Prometheus and Alertmanager, with the configuration that Airlock ships."""

import shutil
from contextlib import contextmanager

import httpx

from tests.testbed import ROOT, TOOLS, Missing
from tests.testbed.ports import free_port
from tests.testbed.program import Program

SHIPPED = ROOT / "deploy" / "observability"
UNPACKED = TOOLS / "prometheus"
PACKAGES = ["prometheus", "prometheus-alertmanager"]


def program(*names):
    """An installed one, or the one that was unpacked from Debian's package."""
    for name in names:
        if found := shutil.which(name) or shutil.which(name, path=UNPACKED / "usr" / "bin"):
            return found
    raise Missing(f"{names[0]}: install it, or run `make servers` on Debian or Ubuntu")


class Watchman(Program):
    def __init__(self, command, folder):
        folder.mkdir()
        (folder / "usr").symlink_to(UNPACKED / "usr")
        self.address = f"127.0.0.1:{free_port()}"
        super().__init__(command[0], [*command, f"--web.listen-address={self.address}"], folder)

    def get(self, path, **query):
        return httpx.get(f"http://{self.address}{path}", params=query, trust_env=False)

    def ready(self):
        try:
            return self.get("/-/ready").is_success
        except httpx.TransportError:
            return False


@contextmanager
def prometheus(folder, target, receiver):
    """Only the addresses are changed, and the intervals shortened."""

    def configured(name, replacements):
        text = (SHIPPED / name).read_text()
        for old, new in replacements.items():
            assert old in text, old
            text = text.replace(old, new)
        (folder / name).write_text(text)
        return f"--config.file={folder / name}"

    routes = configured("alertmanager.yml", {"http://127.0.0.1:5001": receiver, "interval: 30s": "interval: 1s"})
    alone = ["--cluster.listen-address=", "--storage.path=data"]
    with Watchman(
        [program("alertmanager", "prometheus-alertmanager"), routes, *alone], folder / "alertmanager"
    ) as router:
        addresses = {"127.0.0.1:9093": router.address, "127.0.0.1:8701": target}
        scrapes = configured("prometheus.yml", addresses | {"5s": "3s", "rules.yml": str(SHIPPED / "rules.yml")})
        command = [program("prometheus"), scrapes, "--storage.tsdb.path=data", "--rules.alert.resend-delay=1s"]
        with Watchman(command, folder / "prometheus") as server:
            yield server
