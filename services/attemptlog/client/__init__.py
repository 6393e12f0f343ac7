"""Sending commands and reading their results, through Kafka or the API."""
