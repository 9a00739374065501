"""Someone who is logged in, asks for page after page or export after export without a pause, and times each."""

import json
import math
from collections import defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection, HTTPResponse
from time import perf_counter

import psutil

from bench.harness.processes import LOOPBACK, BenchError
from bench.portal.cases import Case

LIST_MS = 200


@dataclass
class Taken:
    """An export, as far as it was read."""

    first_row_ms: float = 0
    seconds: dict[int, float] = field(default_factory=dict)  # by the rows read: a tenth of the most, and the last
    grown_bytes: int = 0  # the node's memory


def p95(millis: list[float]) -> float:
    return sorted(millis)[math.ceil(len(millis) * 0.95) - 1]


class Visitor:
    def __init__(self, port: int, admin: str, client: str = "") -> None:
        """With the secret of a session at each portal."""
        self.millis: dict[str, list[float]] = defaultdict(list)  # by case
        self.first_millis: dict[str, float] = {}  # by route
        self.exports: dict[str, Taken] = {}
        self.refused: dict[str, int] = {}
        self.stopped_early: list[str] = []
        self.filled: dict[str, bool] = {}  # by list: whether any of its cases had rows
        self._connection = HTTPConnection(LOOPBACK, port, timeout=60)
        self._headers = {"Cookie": f"sms_admin={admin}; sms_client={client}", "Accept-Language": "zh-CN"}

    def browse(self, cases: list[Case], rounds: int) -> Generator[None, None, None]:
        """Yields before each request. A route's first comes apart, and each list's JSON leads to its second page."""
        for case in list(cases):
            if case.route not in self.first_millis:
                yield
                self.first_millis[case.route] = self._get(case.name, case.urls[0])[1]
            if not case.twin:
                continue
            yield
            body, millis = self._get(case.name, case.twin)
            self.millis[case.name].append(millis)
            listed = json.loads(body)
            self.filled[case.route] = self.filled.get(case.route) or bool(listed.get("items", True))
            if listed.get("searched_to"):
                self.stopped_early.append(case.name)
            if listed.get("next") and "?" not in case.urls[0]:
                cases.append(
                    replace(case, name=f"{case.name} page 2", urls=[f"{case.urls[0]}?cursor={listed['next']}"])
                )
        for turn in range(rounds):
            for case in cases:
                yield
                self.millis[case.name].append(self._get(case.name, case.urls[turn % len(case.urls)])[1])

    def export(self, urls: dict[str, str], most: int, node: psutil.Process) -> Generator[None, None, None]:
        """Yields before each export, which is read to its end or for `most` rows."""
        for name, url in urls.items():
            yield
            taken = self.exports[name] = Taken()
            before, began, rows = node.memory_info().rss, perf_counter(), -1
            response = self._ask(name, url)
            while rows < most and (chunk := response.read1()):
                rows, seconds = rows + chunk.count(b"\r\n"), perf_counter() - began
                if rows > 0 and not taken.first_row_ms:
                    taken.first_row_ms = seconds * 1000
                if most // 10 <= rows < most and not taken.seconds:
                    taken.seconds[rows] = seconds
                taken.grown_bytes = max(taken.grown_bytes, node.memory_info().rss - before)
            taken.seconds[rows] = perf_counter() - began
            response.close()
            self.hang_up()

    def hang_up(self) -> None:
        """The listener drops an idle connection. The next request makes a new one."""
        self._connection.close()

    def _get(self, name: str, url: str) -> tuple[bytes, float]:
        began = perf_counter()
        return self._ask(name, url).read(), (perf_counter() - began) * 1000

    def _ask(self, name: str, url: str) -> HTTPResponse:
        try:
            self._connection.request("GET", url, headers=self._headers)
            response = self._connection.getresponse()
        except OSError as error:
            raise BenchError(f"the portal did not answer {url}: {error}") from None
        if response.status != 200:
            self.refused[name] = response.status
        return response
