"""The tables that decisions build. The tables are the public surface; this package is not."""
