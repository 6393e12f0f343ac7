"""Verifying the commands, the decisions and the tables against each other."""
