"""A task's policy. Each field is declared here alone: commands, state and the command line's flags follow from it.

A new field must default to None, so that a `register` which was remembered before keeps its content.
"""

from typing import TYPE_CHECKING, Any, Final, get_type_hints

import msgspec
from pydantic import Field

from attemptlog_events.fields import Factor, Locks, Model, Name, Priority, Retries, Run, Seconds, Time

DEFAULT_QUEUE: Final = "default"


class PolicyFields(Model):
    retries: Retries = Field(default=0, description="How often to try again after a failure.")
    retry_delay: Seconds = Field(default=300.0, description="Seconds before a retry.")
    retry_backoff: Factor = Field(default=0.0, description="The factor by which each retry waits longer. 0 is none.")
    max_retry_delay: Seconds | None = Field(default=None, description="The longest wait that a backoff reaches.")
    logical_date: Time | None = Field(default=None, description="The date that an Airflow task runs for.")
    infra_retries: Retries = Field(default=0, description="Platform failures that do not count against the retries.")
    heartbeat_timeout: Seconds = Field(
        default=300.0, description="Seconds of silence after which an attempt is presumed dead."
    )
    queue_timeout: Seconds = Field(default=600.0, description="Seconds that a claimed attempt may take to start.")
    run: Run | None = Field(default=None, description="What a worker executes. It must hold no secret.")
    queue: Name | None = Field(default=None, description="Which workers may claim the task. Absent means `default`.")
    priority: Priority | None = Field(default=None, description="Higher is served first, then oldest. Absent means 0.")
    not_before: Time | None = Field(default=None, description="The first try is not due earlier.")
    run_timeout: Seconds | None = Field(default=None, description="Seconds after which a running try is stopped.")
    locks: Locks | None = Field(default=None, description="Names, each with how many attempts may hold it at once.")


_HINTS: Final = get_type_hints(PolicyFields)
POLICY_TYPES: Final[dict[str, Any]] = {name: _HINTS[name] for name in PolicyFields.model_fields}


def _stored_default(default: object) -> object:
    """msgspec leaves out a float only if it is the default's very object. Hashed bytes must not depend on that."""
    return float(str(default)) if isinstance(default, float) else default


# The same fields as a struct, which is what events and state hold.
if TYPE_CHECKING:
    Policy = PolicyFields
else:
    Policy = msgspec.defstruct(
        "Policy",
        [
            (name, POLICY_TYPES[name], _stored_default(field.default))
            for name, field in PolicyFields.model_fields.items()
        ],
        module=__name__,
        frozen=True,
        omit_defaults=True,
        gc=False,
    )


def policy_values(policy: PolicyFields) -> dict[str, Any]:
    return {name: getattr(policy, name) for name in POLICY_TYPES}


def policy_of(fields: PolicyFields) -> Policy:
    return Policy(**policy_values(fields))
