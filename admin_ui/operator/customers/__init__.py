"""Tenants, their applications, what they may send, and the reviews of all that."""
