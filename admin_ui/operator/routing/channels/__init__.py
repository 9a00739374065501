"""Channels of every kind."""
