"""The engine of a fault run, and the ways to hurt its processes."""

import contextlib
import sys

import psutil

from bench.faults.disk import Disk
from bench.harness.engine import COMMAND, Engine
from bench.harness.processes import BenchError, Service, fetch

OPEN_WORK = """
SELECT (SELECT count(*) FROM outbox) + (SELECT count(*) FROM customer_parts) + (SELECT count(*) FROM deliveries)
     + (SELECT count(*) FROM notification_steps)
"""


class Victim(Engine):
    disk: Disk
    sabotage: str | None = None

    def mount_disk(self, size: int) -> None:
        self.disk = Disk(self.folder / "data", size)
        self._cleanup.callback(self.disk.close)
        self._cleanup.callback(self._stop_postgres)

    def start(self) -> None:
        command = [sys.executable, "-m", "bench.faults.sabotage", self.sabotage] if self.sabotage else COMMAND
        serve = [*command, "serve", "--config", str(self.config)]
        self.service = Service("smsengine", serve, self.folder, self._environment)
        self._cleanup.callback(self.service.stop)
        self.wait_until_ready()

    def wait_until_ready(self) -> None:
        """Also raises if the engine has ended by itself."""
        self.service.wait_until(lambda: fetch(self.web_port, "/readyz") is not None)

    def kill_postgres(self) -> None:
        """SIGKILL for the postmaster and every backend."""
        found: list[psutil.Process] = []

        def find() -> list[psutil.Process]:
            with contextlib.suppress(BenchError, psutil.NoSuchProcess):  # it may be on its way back from a full disk
                postmaster = self.postgres()
                postmaster.suspend()  # so that it forks no backend that we would miss
                found.extend([postmaster, *postmaster.children()])
            return found

        self.service.wait_until(find)
        for process in found:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def times_out_of_space(self) -> int:
        """How often the engine or its database has complained of it."""
        logs = self.service.log, self.folder / "data/postgres/server.log"
        return sum(log.read_bytes().count(b"No space left") for log in logs)

    def open_work(self) -> int:
        return int(self.sql(OPEN_WORK))
