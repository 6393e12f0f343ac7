"""Reaching the brokers: addresses, TLS and SASL, and what their errors mean to us."""

import os
import re
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.admin import SaslAuthenticateRequest

from attemptlog.base.errors import AttemptlogError, BadInput, Misconfigured, NotAllowed, Unavailable
from attemptlog.base.settings import Settings

REQUEST_SECONDS = 10
_REFUSALS = (
    errors.AuthenticationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.SaslAuthenticationFailed,
    errors.TopicAuthorizationFailedError,
    errors.UnsupportedSaslMechanismError,
)
_ADDRESS = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::(\d{1,5}))?|[0-9a-fA-F]*(?::[0-9a-fA-F]*){2,7}")


def topic_name(settings: Settings, stream: str) -> str:
    return f"{settings.prefix}.{stream}"


def group_id(settings: Settings, group: str) -> str:
    return f"{settings.prefix}.{group}"


def connection_options(settings: Settings) -> dict[str, Any]:
    """The arguments that every aiokafka client takes."""
    options: dict[str, Any] = {
        "bootstrap_servers": _addresses(settings),
        "client_id": f"{socket.gethostname()}-{os.getpid()}",
        "request_timeout_ms": REQUEST_SECONDS * 1000,
        "security_protocol": settings.kafka_security_protocol,
    }
    if settings.kafka_security_protocol.endswith("SSL"):
        options["ssl_context"] = _tls_context(settings)
    if settings.kafka_security_protocol.startswith("SASL"):
        options |= _login(settings)
    return options


def _addresses(settings: Settings) -> list[str]:
    addresses = [address.strip() for address in (settings.kafka_bootstrap_servers or "").strip(", ").split(",")]
    for address in addresses:
        if not (match := _ADDRESS.fullmatch(address)) or not 0 < int(match[1] or 1) < 65536:
            raise BadInput(f"ATTEMPTLOG_KAFKA_BOOTSTRAP_SERVERS: {address!r} is not of the form HOST:PORT")
    return addresses


def _login(settings: Settings) -> dict[str, Any]:
    if settings.kafka_sasl_mechanism == "OAUTHBEARER":
        from attemptlog.log.kafka.oauth import token_provider

        return {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": token_provider(settings)}
    if not (settings.kafka_username and settings.kafka_password):
        raise BadInput("SASL needs ATTEMPTLOG_KAFKA_USERNAME and ATTEMPTLOG_KAFKA_PASSWORD")
    return {
        "sasl_mechanism": settings.kafka_sasl_mechanism,
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": settings.kafka_password.get_secret_value(),
    }


def _tls_context(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            # With no password at all, OpenSSL would prompt for one.
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, password="")
    except OSError as error:
        raise BadInput(f"cannot load ATTEMPTLOG_KAFKA_CA_FILE, _CERT_FILE or _KEY_FILE: {error}") from None
    return context


def translate(error: BaseException, doing: str) -> AttemptlogError:
    detail = str(error) or type(error).__name__
    if isinstance(error, _REFUSALS):
        return NotAllowed(f"Kafka refused {doing}: {detail}")
    if isinstance(error, errors.InvalidSessionTimeoutError):
        return BadInput("ATTEMPTLOG_KAFKA_SESSION_TIMEOUT is outside the range that the brokers allow")
    return Unavailable(f"Kafka did not answer {doing}: {detail}")


@contextmanager
def kafka_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        raise translate(error, doing) from error


async def start_client(client: Any, settings: Settings) -> None:
    """aiokafka says only that it could not bootstrap, so a wrong password would look like an outage."""
    try:
        await client.start()
    except errors.KafkaConnectionError as error:
        raise await _why_unreachable(settings) from error
    # A broker that has refused a token still answers, but names no broker.
    if not client._client.cluster.brokers():
        raise await _why_unreachable(settings)


async def _why_unreachable(settings: Settings) -> AttemptlogError:
    options = connection_options(settings)
    causes = []
    for host, port, _ in collect_hosts(options.pop("bootstrap_servers"), randomize=False):
        try:
            await _log_in(host, port, options)
        except ssl.SSLCertVerificationError as error:
            hint = "see ATTEMPTLOG_KAFKA_CA_FILE"
            return Misconfigured(f"the certificate of Kafka at {host}:{port} is not trusted ({hint}): {error}")
        except _REFUSALS as error:
            return translate(error, f"the login of {settings.kafka_username or 'this client'} at {host}:{port}")
        except (errors.KafkaError, ConnectionResetError, ssl.SSLError) as error:
            hint = f"if it is up, check that it expects {settings.kafka_security_protocol}, and any client certificate"
            causes.append(f"{host}:{port} hung up ({str(error) or type(error).__name__}); {hint}")
        except OSError as error:
            causes.append(f"{host}:{port}: {str(error) or type(error).__name__}")
        else:
            causes.append(f"{host}:{port} connects but sends no metadata")
    return Unavailable(f"Kafka did not answer at {'; '.join(causes)}")


async def _log_in(host: str, port: int, options: dict[str, Any]) -> None:
    connection = await create_conn(host, port, **options)
    try:
        if options.get("sasl_mechanism") == "OAUTHBEARER":
            # A broker gives its verdict on a bad token only after this acknowledgement, which aiokafka never sends.
            verdict = await connection.send(SaslAuthenticateRequest(b"\x01"))
            if verdict.error_code == errors.SaslAuthenticationFailed.errno:
                raise errors.SaslAuthenticationFailed(verdict.error_message)
    finally:
        connection.close()


@asynccontextmanager
async def admin_client(settings: Settings, doing: str) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**connection_options(settings))
    try:
        with kafka_errors(doing):
            await start_client(admin, settings)
            yield admin
    finally:
        await admin.close()
