"""The notifier: decisions to the events topic, and events to webhooks."""
