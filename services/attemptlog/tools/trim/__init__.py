"""Deleting the records before a time, and whatever is left of the tasks that they forgot."""
