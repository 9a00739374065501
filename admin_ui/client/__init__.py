"""The client portal. Every `area` in the modules below is part of it."""
