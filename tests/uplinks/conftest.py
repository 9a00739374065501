from tests.messages.world import world

__all__ = ["world"]
