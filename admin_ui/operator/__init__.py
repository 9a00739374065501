"""The operator portal. Every `area` in the packages below is part of it."""
