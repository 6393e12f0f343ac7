"""Each attempt's output, kept outside Kafka."""
