"""Loopback ports for the servers to listen on."""

import random
import socket

# Below the range that systems take outgoing ports from, so that no client takes a stopped server's port.
_PORTS = range(20_000, 32_000)
_given = set()


def free_port():
    """Return a loopback port that is free now and that this process has not been given before."""
    # Not the shared generator: two runs that seed it alike would pick the same ports.
    for port in random.SystemRandom().sample(_PORTS, 200):
        if port not in _given and _is_free(port):
            _given.add(port)
            return port
    raise OSError(f"found no free loopback port from {_PORTS.start} to {_PORTS.stop}")


def _is_free(port):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
