"""A tenant's applications: their settings, and all that it takes to connect to them."""
