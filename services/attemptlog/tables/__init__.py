"""Reaching the tables, and how far they have come."""
