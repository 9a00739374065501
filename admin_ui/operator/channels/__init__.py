"""Channels of every kind."""

from admin_ui.operator.channels import kinds, pages, vendors
from admin_ui.operator.channels.pages import area

__all__ = ["area", "kinds", "pages", "vendors"]
