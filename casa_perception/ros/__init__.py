"""Thin nodes and message conversion."""
