from tests.messages.world import world
from tests.monitor.conftest import scene

__all__ = ["scene", "world"]
