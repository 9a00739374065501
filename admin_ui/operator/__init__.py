"""The operator portal. Each module here that has an `area` is part of it."""
