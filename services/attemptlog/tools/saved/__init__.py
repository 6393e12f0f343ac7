"""The records that `trim` saved before it deleted them."""
