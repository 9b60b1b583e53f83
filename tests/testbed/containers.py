"""Servers in containers, where a Docker engine answers."""

from contextlib import closing, contextmanager
from functools import cache

from testcontainers.core.container import DockerContainer
from testcontainers.core.docker_client import DockerClient

from tests.testbed.waiting import wait_until


@cache
def engine_answers():
    try:
        with closing(DockerClient(timeout=2).client) as client:
            return client.ping()
    except Exception:  # no socket, no permission, no reply: each has its own type, and all mean no
        return False


@contextmanager
def container(image, ports, ready, *, env, command=None):
    """Run `image` until the block ends. `ports` maps inner ports to ours; `ready` is given the container."""
    server = DockerContainer(image, command=command, env=env)
    # with_bind_ports takes no address, and would publish a server without a password on every interface.
    server.ports = {str(inner): ("127.0.0.1", outer) for inner, outer in ports.items()}
    with server:
        try:
            wait_until(lambda: ready(server), f"{image} to start", 120)
        except TimeoutError as error:
            error.add_note(output(server)[-4000:])
            raise
        yield


def output(server):
    return b"".join(server.get_logs()).decode(errors="replace")
