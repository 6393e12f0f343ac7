"""Programs that run to an end: the audit, exports, replays, rebuilds and imports."""
