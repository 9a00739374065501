"""Channels, their groups, and which number goes where."""
