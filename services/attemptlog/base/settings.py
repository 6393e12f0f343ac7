"""Settings. Flags override `ATTEMPTLOG_*` variables, which override the file `env` in the data folder."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from attemptlog.base.errors import BadInput

DEFAULT_DATA = Path(".attemptlog")
_TABLES = "tables.db"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ATTEMPTLOG_", env_ignore_empty=True, extra="ignore", hide_input_in_errors=True
    )

    data: Path = DEFAULT_DATA
    url: str | None = None
    token: SecretStr | None = None
    jwt_secret: SecretStr | None = None
    # Comma-separated. Tokens signed with these are still accepted, so a key can change without an outage.
    jwt_previous_secrets: SecretStr | None = None

    database_url: SecretStr | None = None
    database_schema: str = Field(default="public", pattern=r"^[a-z_][a-z0-9_]{0,47}$")

    kafka_bootstrap_servers: str | None = None
    prefix: str = Field(default="attemptlog", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    partitions: int = Field(default=12, ge=1, le=1024)
    replication: int | None = Field(default=None, ge=1)
    allow_expiry: bool = False
    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "SCRAM-SHA-512"
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_oauth_token_url: str | None = Field(default=None, pattern=r"^https?://[^\s/]+\S*$")
    kafka_oauth_scope: str | None = None
    # `module:function`, which returns a token.
    kafka_oauth_provider: str | None = None
    kafka_oauth_extensions: str | None = Field(default=None, pattern=r"^[A-Za-z]+=[ -+\--~]+(,[A-Za-z]+=[ -+\--~]+)*$")
    kafka_ca_file: Path | None = None
    kafka_cert_file: Path | None = None
    kafka_key_file: Path | None = None
    kafka_compression: Literal["auto", "none", "gzip", "lz4", "zstd"] = "auto"
    kafka_session_timeout: float = Field(default=6.0, ge=1)

    host: str = "127.0.0.1"
    port: int = Field(default=8080, ge=0, le=65535)
    # Under the 5 s after which an Airflow worker gives up on a request.
    decision_timeout: float = Field(default=4.0, gt=0)
    max_pending_commands: int = Field(default=10_000, ge=1)

    snapshot_every: int = Field(default=10_000, ge=1)
    snapshots_kept: int = Field(default=2, ge=2)

    # JSON, which only the notifier reads.
    webhooks: SecretStr | None = None

    # Where the web page sends people for a task that Airflow runs.
    airflow_url: str | None = Field(default=None, pattern=r"^https?://[^\s/?#@]+(/[^\s?#]*)?$")

    logs_url: str | None = None
    logs_cap_mib: int = Field(default=100, ge=4)
    logs_leave_free_mib: int = Field(default=1024, ge=0)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "console"] = "auto"

    @classmethod
    def load(cls, **flags: Any) -> "Settings":
        """Reads the three sources. A flag that is None was not given."""
        given = {name: value for name, value in flags.items() if value is not None}
        data = Path(given.get("data") or os.environ.get("ATTEMPTLOG_DATA") or DEFAULT_DATA)
        try:
            settings = cls(_env_file=data / "env", _env_file_encoding="utf-8-sig", **{**given, "data": data})
        except ValidationError as error:
            problems = (f"ATTEMPTLOG_{str(item['loc'][0]).upper()}: {item['msg']}" for item in error.errors())
            raise BadInput("; ".join(problems)) from None
        except (OSError, UnicodeError) as error:
            raise BadInput(f"cannot read {data / 'env'}: {error}") from None
        from_file = "database_url" not in given and not os.environ.get("ATTEMPTLOG_DATABASE_URL")
        if from_file and (tables := settings.sqlite_file) and tables.name == _TABLES and settings.embedded_log.exists():
            # `dev` wrote an absolute path, which in a copied or moved folder still names the original's tables.
            settings.database_url = SecretStr(settings.embedded_database_url)
        return settings

    @property
    def sqlite_file(self) -> Path | None:
        """The file that `database_url` names, if it names one."""
        url = "" if self.database_url is None else self.database_url.get_secret_value()
        return Path(url.partition(":///")[2]) if url.startswith("sqlite") else None

    @property
    def embedded_log(self) -> Path:
        return self.data / "log.db"

    @property
    def embedded_database_url(self) -> str:
        return f"sqlite:///{(self.data / _TABLES).resolve()}"


def as_text(value: object) -> str:
    """A setting's value as a variable would hold it. Empty means unset."""
    return value.get_secret_value() if isinstance(value, SecretStr) else "" if value is None else str(value)


def write_env_file(data: Path, values: Mapping[str, str]) -> None:
    """Replaces the data folder's `env` at one stroke, readable by its owner alone."""
    draft = data / "env.new"
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    draft.write_text("".join(f"{name}={value}\n" for name, value in values.items()), encoding="utf-8")
    draft.replace(data / "env")
