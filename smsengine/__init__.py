"""An SMS platform for China: CMPP in and out, checked, billed and stored in PostgreSQL."""

__version__ = "0.1.0"
