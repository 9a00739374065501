"""The fault run: real processes under load, broken on purpose, and judged by what the customers and carriers saw."""
