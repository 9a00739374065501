import pytest

from smsengine.sending import journal, outlets


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """The engine's fixed waits, shortened."""
    monkeypatch.setattr(journal, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(outlets, "MOVE_AFTER_SECONDS", 0.1)
    monkeypatch.setattr(outlets, "GONE_AFTER_SECONDS", 0.4)
