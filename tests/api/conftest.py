import socket
import subprocess

import pytest

from smsengine.sending import journal
from tests.support.machine import needs


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(journal, "POLL_SECONDS", 0.05)


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """The only names that resolve: each to a list of addresses, or to a function that returns one."""
    known, real = {}, socket.getaddrinfo

    def getaddrinfo(host, port, family=0, type=0, proto=0, flags=0):
        found = known.get(host.decode() if isinstance(host, bytes) else host)
        if found is None or flags & socket.AI_NUMERICHOST:
            found = [host]
        addresses = found() if callable(found) else found
        return [entry for each in addresses for entry in real(each, port, family, type, proto, socket.AI_NUMERICHOST)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return known


@pytest.fixture
def certificate(tmp_path):
    """A self-signed one for 127.0.0.1, and its key."""
    paths = tmp_path / "certificate.pem", tmp_path / "key.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command = [needs("openssl"), *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-out", paths[0], "-keyout", paths[1]], check=True, capture_output=True)
    return paths
