"""Bounds on what a command may hold. They keep every decision within one Kafka record and one table row."""

from typing import Final

COMMAND_BYTES: Final = 512 * 1024
PAYLOAD_BYTES: Final = 256 * 1024
RUN_BYTES: Final = 64 * 1024
PAYLOAD_DEPTH: Final = 64
NAME_CHARACTERS: Final = 512
TEXT_CHARACTERS: Final = 8192
# PostgreSQL cannot index more than about 2,700 bytes.
TASK_KEY_BYTES: Final = 2000
DURATION_SECONDS: Final = 3653 * 86400
FIRST_YEAR: Final = 1970
LAST_YEAR: Final = 9000
RETRIES: Final = 1_000_000
TRY_NUMBER: Final = 1_000_000_000
INTEGER: Final = 2**31 - 1
IMPORTED_ATTEMPTS: Final = 200
LOCKS_PER_TASK: Final = 8
SLOTS_PER_LOCK: Final = 1000
WAITING_WORKLOADS: Final = 8
REMEMBERED_COMMAND_IDS: Final = 256

# One append is one Kafka record batch, which a broker stores whole or not at all.
BATCH_RECORDS: Final = 1000
BATCH_BYTES: Final = 900 * 1024
