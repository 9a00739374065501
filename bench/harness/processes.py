"""Starting, watching and stopping the programs that a benchmark measures."""

import asyncio
import contextlib
import subprocess
import time
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import asyncpg
import psutil

LOOPBACK = "127.0.0.1"


class BenchError(Exception):
    """A measurement could not be made."""


def fetch(port: int, path: str) -> bytes:
    """GET a loopback page, past any proxy. An error status raises OSError."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{LOOPBACK}:{port}{path}", timeout=2) as page:
        return bytes(page.read())


def run_sql(url: str, *statements: str) -> Any:
    """Run each statement in a transaction of its own, and return the last one's first value."""

    async def run() -> Any:
        connection = await asyncpg.connect(url)
        try:
            return [await connection.fetchval(statement) for statement in statements][-1]
        finally:
            await connection.close()

    return asyncio.run(run())


def tree_cpu_seconds(root: psutil.Process) -> float:
    """User and system time of a process and its descendants, living or ended."""
    total = 0.0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


class Service:
    """A long-running program whose output goes to a log file in its working folder."""

    def __init__(self, name: str, command: Sequence[str], folder: Path, environment: dict[str, str] | None = None):
        self.name = name
        self.log = folder / f"{name}.log"
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.process = psutil.Process(self._child.pid)

    def wait_until(self, ready: Callable[[], object], seconds: float = 60) -> None:
        """Poll `ready`, for which an OSError means "not yet"."""
        deadline = time.monotonic() + seconds
        while self._child.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                if ready():
                    return
            time.sleep(0.05)
        raise self.error("did not become ready")

    def error(self, what: str) -> BenchError:
        ending = "\n".join(self.log.read_text(errors="replace").splitlines()[-20:])
        return BenchError(f"{self.name} {what}. Its log ends:\n{ending}")

    def peak_rss_bytes(self) -> int:
        # psutil has only the present size on Linux.
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        if "VmHWM:" not in status:
            raise self.error("has ended")
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def stop(self, seconds: float = 30) -> int:
        """Send SIGTERM, then SIGKILL if that is not enough, and return the exit status."""
        self._child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(seconds)
        return self.kill()

    def kill(self) -> int:
        self._child.kill()
        return self._child.wait()
