"""A partition's state and how commands move it, shared by the writer and the tools that redo its work."""
