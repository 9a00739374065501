"""Accounts, statements and the daily reports."""
