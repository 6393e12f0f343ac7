"""Decisions in plain words. The text is for people: it may change between releases, and holds users' text as is."""

from attemptlog.explain.decisions import explain
from attemptlog.explain.waiting import waiting_for

__all__ = ["explain", "waiting_for"]
