"""The projector: decisions to tables."""
