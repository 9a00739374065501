"""Both portals' pages and exports, timed on a generated platform: `python -m bench.portal`."""
