"""The executor's settings, from Airflow's configuration and from a task's `executor_config`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import SecretStr, ValidationError

from attemptlog.base.errors import BadInput
from attemptlog.base.settings import Settings
from attemptlog_events import limits
from attemptlog_events.fields import Model, Seconds

SECTION = "attemptlog"
_HEARTBEAT_TIMEOUT = 300.0
_SHORTEST_HEARTBEAT_TIMEOUT = 30.0
# For the SDK to notice, and to upload the log.
_DRAIN_MARGIN = 10.0
_WORKERS_GRACE = 10.0


class _Overrides(Model):
    fence: bool = True
    heartbeat_timeout: Seconds | None = None
    run_timeout: Seconds | None = None


def service_settings(conf: Any) -> Settings:
    """Airflow's `[attemptlog]` section comes before ATTEMPTLOG_URL and ATTEMPTLOG_TOKEN."""
    url, token = (conf.get(SECTION, name, fallback=None) or None for name in ("url", "token"))
    settings = Settings.load(url=url, token=token and SecretStr(token))
    if settings.url is None or settings.token is None:
        raise BadInput(
            "set ATTEMPTLOG_URL and ATTEMPTLOG_TOKEN, or `url` and `token` in Airflow's [attemptlog] section"
        )
    return settings


@dataclass(frozen=True)
class Options:
    heartbeat_timeout: float
    # How long a process may go on by itself once Airflow no longer wants it.
    drain: float
    # Airflow's own: how long a task may stay queued, which is also how long its token lasts.
    queued_timeout: float
    # Airflow's own: how long its supervisor lets a task go on after its end.
    winding_down: float
    default_queue: str = "default"

    @classmethod
    def read(cls, conf: Any, *, supervisor_waits_for_cleanup: bool) -> Self:
        winding_down = conf.getfloat("core", "task_success_overtime")
        if supervisor_waits_for_cleanup:
            winding_down = max(winding_down, conf.getfloat("core", "killed_task_cleanup_time"))
        return cls(
            heartbeat_timeout=_seconds(conf, "heartbeat_timeout", _HEARTBEAT_TIMEOUT),
            drain=_seconds(conf, "drain", winding_down + _DRAIN_MARGIN),
            queued_timeout=conf.getfloat("scheduler", "task_queued_timeout"),
            winding_down=winding_down,
            default_queue=conf.get("operators", "default_queue"),
        )

    def warnings(self) -> list[str]:
        found = []
        if (wait := self.heartbeat_timeout + self.drain + _WORKERS_GRACE) >= self.queued_timeout:
            found.append(
                f"a try may have to wait {wait:g} s for the one before it ([attemptlog] heartbeat_timeout and drain, "
                f"and a worker's grace), but [scheduler] task_queued_timeout gives up after {self.queued_timeout:g} s"
            )
        if self.drain < self.winding_down:
            found.append(
                f"[attemptlog] drain is {self.drain:g} s, which may cut short the callbacks and clean-up "
                f"to which Airflow gives {self.winding_down:g} s"
            )
        if self.heartbeat_timeout < _SHORTEST_HEARTBEAT_TIMEOUT:
            found.append(
                f"[attemptlog] heartbeat_timeout is {self.heartbeat_timeout:g} s, "
                "so even a restart of attemptlog may stop every running task"
            )
        return found

    def policy(self, workload: str, queue: str | None, priority: int, executor_config: object = None) -> dict[str, Any]:
        """Other keys of `executor_config` belong to other executors."""
        given = executor_config.get(SECTION, {}) if isinstance(executor_config, Mapping) else {}
        try:
            overrides = _Overrides.model_validate(given)
        except ValidationError as error:
            problems = "; ".join(": ".join([*map(str, it["loc"]), it["msg"]]) for it in error.errors())
            raise BadInput(f"executor_config[{SECTION!r}]: {problems}") from None
        return {
            "run": {"workload": workload, "fence": overrides.fence},
            "queue": queue or self.default_queue,
            "priority": max(-limits.INTEGER, min(priority, limits.INTEGER)),
            "heartbeat_timeout": overrides.heartbeat_timeout or self.heartbeat_timeout,
            "run_timeout": overrides.run_timeout,
        }


def _seconds(conf: Any, name: str, default: float) -> float:
    text = conf.get(SECTION, name, fallback=None) or default
    try:
        if 0 < (seconds := float(text)) <= limits.DURATION_SECONDS:
            return seconds
    except ValueError:
        pass
    raise BadInput(f"[{SECTION}] {name}: expected a number of seconds above 0, not {text!r}")
