"""The platform's blocklist, the applications' blocklists, and sensitive words."""
