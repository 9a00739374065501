"""Applications, with their CMPP and HTTP interfaces."""

from admin_ui.operator.applications import cmpp, http, settings, webhooks
from admin_ui.operator.applications.common import area

__all__ = ["area", "cmpp", "http", "settings", "webhooks"]
