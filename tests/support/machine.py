"""What tests need from the machine: programs, ports and patience."""

import inspect
import os
import shutil
import socket

import pytest
import trio

_given_ports = set()


def needs(program):
    """The path of a program. Without it the test is skipped, except in CI, where it fails."""
    if path := shutil.which(program):
        return path
    if os.environ.get("CI") == "true":
        pytest.fail(f"{program} is not installed")
    pytest.skip(f"{program} is not installed")


def free_port():
    """A loopback port that nothing listens on, and that no earlier call returned."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in _given_ports:
            _given_ports.add(port)
            return port


async def eventually(condition, seconds=20):
    """Wait until `condition()`, which may be async, gives something true, and return that."""
    with trio.fail_after(seconds):
        while True:
            result = condition()
            if inspect.isawaitable(result):
                result = await result
            if result:
                return result
            await trio.sleep(0.02)
