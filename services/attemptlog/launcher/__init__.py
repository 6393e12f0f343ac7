"""Real Apache Kafka and PostgreSQL as child processes, without Docker."""

from attemptlog.launcher.cache import cache_folder
from attemptlog.launcher.child import Child
from attemptlog.launcher.errors import LaunchError
from attemptlog.launcher.kafka import LocalKafka
from attemptlog.launcher.kafka_security import KafkaSecurity
from attemptlog.launcher.ports import free_port
from attemptlog.launcher.postgres import LocalPostgres

__all__ = ["Child", "KafkaSecurity", "LaunchError", "LocalKafka", "LocalPostgres", "cache_folder", "free_port"]
