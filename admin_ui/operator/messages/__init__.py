"""Messages: the search, one message's story, and what an operator can do about it."""

from admin_ui.operator.messages import acting, reading
from admin_ui.operator.messages.shared import area

__all__ = ["acting", "area", "reading"]
