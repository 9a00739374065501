"""The quality monitor: its views and trends, and its rules."""

from admin_ui.operator.monitor import thresholds, watching
from admin_ui.operator.monitor.shared import area

__all__ = ["area", "thresholds", "watching"]
