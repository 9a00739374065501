"""Kannel at its fastest: HTTP in, SMPP out, receipts by HTTP callback, and nothing stored, checked or billed."""

import contextlib
import os
import shutil
import socket
import tempfile
from pathlib import Path

from bench.load import ACCOUNT, PASSWORD, Driver, Load, Ports, Result
from bench.processes import LOOPBACK, Service, fetch, free_ports, tree_cpu_seconds

LINKS = 2
LOAD = Load("http", connections=128, window=1)  # fewer leave its threads idle at times, and more gain nothing

# With no store-type the queue stays in memory, as "internal" keeps the table of awaited receipts.
CONFIG = """\
group = core
admin-interface = {host}
admin-port = {admin_port}
admin-password = {password}
smsbox-interface = {host}
smsbox-port = {box_port}
smsbox-max-pending = 1000
dlr-storage = internal

group = smsbox
bearerbox-host = {host}
sendsms-interface = {host}
sendsms-port = {ports.gateway}
max-pending-requests = 16

group = sendsms-user
username = {account}
password = {password}

group = smsc
smsc = smpp
smsc-id = bench
host = {host}
port = {ports.carrier}
instances = {links}
transceiver-mode = true
system-type = ""
smsc-username = {account}
smsc-password = {password}
max-pending-submits = 1000
"""


def find(program: str) -> str | None:
    # Debian puts the boxes in /usr/sbin, which a normal user's PATH lacks.
    return shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/usr/local/sbin"]))


def installed() -> bool:
    return bool(find("bearerbox") and find("smsbox"))


def accepts(port: int) -> bool:
    with socket.create_connection((LOOPBACK, port), timeout=1):
        return True


def measure(load: Load) -> Result:
    """Send the load through a fresh Kannel."""
    gateway, carrier, callback, admin_port, box_port = free_ports(5)
    ports = Ports(gateway, carrier, callback)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kannel-")))
        config = CONFIG.format(
            host=LOOPBACK,
            ports=ports,
            admin_port=admin_port,
            box_port=box_port,
            links=LINKS,
            account=ACCOUNT,
            password=PASSWORD,
        )
        (folder / "kannel.conf").write_text(config)
        driver = stack.enter_context(Driver(load, ports, LINKS))

        def start(box: str) -> Service:
            service = Service(box, [str(find(box)), "-v", "3", "kannel.conf"], folder)  # log errors only
            stack.callback(service.kill)  # there is nothing to save, and an orderly stop takes seconds
            return service

        def status() -> bytes:
            return fetch(admin_port, f"/status.txt?password={PASSWORD}")

        bearerbox = start("bearerbox")
        bearerbox.wait_until(lambda: status().count(b"(online") == LINKS)
        smsbox = start("smsbox")
        smsbox.wait_until(lambda: b"smsbox:" in status() and accepts(gateway))
        return driver.run(lambda: {"kannel": tree_cpu_seconds(bearerbox.process) + tree_cpu_seconds(smsbox.process)})
