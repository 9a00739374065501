"""Sensitive words and blocklists."""
