"""Someone who types the manual's blocks into a shell, and compares what comes out with what the page shows."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import trio

from tests.support.machine import eventually, free_port
from tests.support.manual import ROOT

# A block with one of these is left running in a terminal of its own, and is ready once the port answers.
SERVERS = {"smsengine serve": 17890, "smsengine simulate": 17891, "receive.py": 8099}
# What differs from run to run: dates, times, durations and made-up ids, but no mobile number.
VARYING = re.compile(
    r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(\.\d+)?|after [\d.]+ m?s|\b[0-9a-f]{32}\b|\b\d{15,}\b|connection \d+"
)


def shows(shown, printed):
    """The page's lines must come in this order, though it may leave some out. `...` stands for anything."""

    def lines(text):
        return [" ".join(VARYING.sub("#", line).split()) for line in text.splitlines() if line.strip()]

    rest = iter(lines(printed))
    patterns = (re.escape(line).replace(re.escape("..."), ".*") for line in lines(shown))
    return all(any(re.fullmatch(pattern, line) for line in rest) for pattern in patterns)


def tidy(json_text):
    return json.dumps(json.loads(json_text), ensure_ascii=False)


class Reader(contextlib.ExitStack):
    def __init__(self, folder):
        """`folder` stands for the source folder. The manual's ports are exchanged for free ones."""
        super().__init__()
        self.source = self.folder = folder
        self.ports = {port: free_port() for port in (18080, 18081, 17890, 17891, 8099)}
        self.stand_ins = {f"{usual}": f"{free}" for usual, free in self.ports.items()}
        self.printed, self.servers = "", {}
        (folder / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\n")
        self._fresh = {
            **{name: value for name, value in os.environ.items() if name.startswith("PYTHON")},
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(folder),
            "LC_ALL": "C.UTF-8",
            "SMSENGINE_WEB__LISTEN": f"127.0.0.1:{self.ports[18080]}",
            "SMSENGINE_API__LISTEN": f"127.0.0.1:{self.ports[18081]}",
        }
        self.environment = self._fresh
        for path in ROOT.glob("examples/**/*.*"):
            if path.suffix != ".pyc":
                self.write(path.relative_to(ROOT), path.read_text(encoding="utf-8"))

    def adapt(self, text):
        return re.sub(rf"\b({'|'.join(map(re.escape, self.stand_ins))})\b", lambda word: self.stand_ins[word[0]], text)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.adapt(text), encoding="utf-8")
        return path

    def open_terminal(self, folder):
        self.folder, self.environment = folder, self._fresh

    async def type(self, commands, fails=False):
        """The folder and the variables last until the next terminal. Every question is answered with yes."""
        if server := next((name for name in SERVERS if name in commands), None):
            return await self._start(server, commands)
        state = self.source / ".state"
        done = await trio.run_process(
            ["bash", "-aeo", "pipefail", "-c", f"{self.adapt(commands)}\nenv -0 >{state}"],
            cwd=self.folder, env=self.environment, stdin=b"y\n",
            capture_stdout=True, stderr=subprocess.STDOUT, check=False,
        )  # fmt: skip
        self.printed = done.stdout.decode()
        assert bool(done.returncode) == fails, f"{commands}\nexited with {done.returncode}:\n{self.printed}"
        self.environment = dict(entry.split("=", 1) for entry in state.read_text().split("\0") if entry)
        self.folder = Path(self.environment["PWD"]) if not fails else self.folder
        return self.printed

    async def _start(self, server, command):
        port, log = self.ports[SERVERS[server]], self.source / f"{server}.log"
        if server == "smsengine simulate":  # only it takes its port from neither a file nor a variable
            command = f"{command.strip()} --listen 127.0.0.1:17891"
        with log.open("w") as output:
            arguments = ["bash", "-c", f"exec env {self.adapt(command)}"]
            process = subprocess.Popen(arguments, cwd=self.folder, env=self.environment, stdout=output, stderr=output)
        self.servers[server] = process
        self.callback(self.stop, server)

        def is_listening():
            assert process.poll() is None, log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        await eventually(is_listening, 60)

    def stop(self, server):
        self.servers[server].terminate()
        return self.servers[server].wait(60)

    async def see(self, block):
        """JSON may also be an event that the webhook's receiver prints."""
        shown = self.adapt(block.text)
        if not block.kind.startswith("json"):
            assert shows(shown, self.printed), f"{block} shows\n{shown}\nbut this was printed:\n{self.printed}"
            return

        def documents():
            lines = f"{self.printed}\n{(self.source / 'receive.py.log').read_text(encoding='utf-8')}".splitlines()
            return "\n".join(tidy(line) for line in lines if line.startswith("{") and line.endswith("}"))

        with contextlib.suppress(trio.TooSlowError):
            await eventually(lambda: shows(tidy(shown), documents()))
        assert shows(tidy(shown), documents()), f"{block} shows\n{tidy(shown)}\nbut this was printed:\n{documents()}"
