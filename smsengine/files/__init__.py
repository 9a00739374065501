"""Uploaded and generated files."""
