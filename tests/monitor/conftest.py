import pytest

from tests.messages.world import world
from tests.monitor.scene import Scene

__all__ = ["world"]


@pytest.fixture
async def scene(world):
    return await Scene(world).begin()
