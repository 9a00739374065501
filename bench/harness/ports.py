"""Loopback ports for servers that start later."""

import contextlib
import itertools
import os
import random
import socket

# Below the range from which the kernel hands out ports, or any connection could take one before its server starts.
_LOWEST, _COUNT = 22_000, 10_000
if worker := os.environ.get("PYTEST_XDIST_WORKER"):  # tests that run side by side each keep to a range of their own
    _COUNT //= 8
    _LOWEST += int(worker.removeprefix("gw")) % 8 * _COUNT
_turns = itertools.count(random.randrange(_COUNT))


def free_port() -> int:
    """A port that nothing listens on, and that no recent call returned."""
    while True:
        port = _LOWEST + next(_turns) % _COUNT
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port


def free_ports(count: int) -> list[int]:
    return [free_port() for _ in range(count)]
