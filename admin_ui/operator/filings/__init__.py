"""Filing: the pool, its batches, and each subject's standing with each channel."""

from admin_ui.operator.filings import pool, tasks
from admin_ui.operator.filings.shared import area

__all__ = ["area", "pool", "tasks"]
