"""A tenant's applications: their settings, and all that it takes to connect to them."""

from admin_ui.client.applications import interfaces, settings
from admin_ui.client.applications.settings import area

__all__ = ["area", "interfaces", "settings"]
