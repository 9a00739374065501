"""Channels, their groups and filings, and where a number belongs."""
