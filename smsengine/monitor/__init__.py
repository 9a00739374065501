"""The quality monitor."""
