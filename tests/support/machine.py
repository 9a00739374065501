"""What tests need from the machine: programs, ports and patience."""

import inspect
import os
import shutil

import pytest
import trio

from bench.harness.ports import free_port

__all__ = ["eventually", "free_port", "needs"]


def needs(program):
    """The path of a program. Without it the test is skipped, except in CI, where it fails."""
    if path := shutil.which(program):
        return path
    if os.environ.get("CI") == "true":
        pytest.fail(f"{program} is not installed")
    pytest.skip(f"{program} is not installed")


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
