"""Minting and checking tokens: HS512 JWTs, for people and programs (a scope) or for one attempt."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, get_args
from uuid import UUID

import jwt

from attemptlog.base.errors import BadInput, NotAllowed
from attemptlog.base.settings import Settings
from attemptlog_events import limits
from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_events.task import Task

Scope = Literal["read", "worker", "operator"]
AUDIENCE = "attemptlog"
ATTEMPT_AUDIENCE = "urn:airflow.apache.org:task"
ATTEMPT_LIFETIME = 600
# A release that knows no limits refuses this audience. It would ignore a claim, and show everything.
_LIMITED_AUDIENCE = "attemptlog:limited"
_ALGORITHM = "HS512"
_LEEWAY = 10
_SHORTEST_SECRET = 32


@dataclass(frozen=True, slots=True)
class Principal:
    subject: str
    scope: Scope
    expires: float
    reach: Reach = EVERYTHING


@dataclass(frozen=True, slots=True)
class AttemptGrant:
    """Permission to act as one attempt. A token minted by Airflow names neither the task nor the dispatch."""

    attempt_id: UUID
    task: Task | None
    dispatch: int | None
    scope: str
    issued: float
    expires: float
    # Whose token it was minted with.
    actor: str | None = None


class Tokens:
    def __init__(self, secret: str, previous: Sequence[str] = ()) -> None:
        if len(secret) < _SHORTEST_SECRET:
            raise BadInput(f"ATTEMPTLOG_JWT_SECRET needs {_SHORTEST_SECRET} characters or more; 64 are better")
        self.secrets = (secret, *previous)
        # A worker sends the same token with every heartbeat. Only its expiry needs checking each time.
        self._verified = lru_cache(maxsize=32768)(self._verify)

    @classmethod
    def from_settings(cls, settings: Settings) -> "Tokens":
        if settings.jwt_secret is None:
            raise BadInput("ATTEMPTLOG_JWT_SECRET is not set; set it, or run `attemptlog dev`, which makes one")
        previous = "" if settings.jwt_previous_secrets is None else settings.jwt_previous_secrets.get_secret_value()
        return cls(settings.jwt_secret.get_secret_value(), [old.strip() for old in previous.split(",") if old.strip()])

    def mint(self, subject: str, scope: Scope, lifetime: float, reach: Reach = EVERYTHING) -> str:
        if not _is_name(subject):
            raise BadInput(f"a token's subject has 1 to {limits.NAME_CHARACTERS} printable characters")
        limited = {"aud": _LIMITED_AUDIENCE, "dags": reach.dags, "queues": reach.queues} if reach.is_limited else {}
        return self._sign({"sub": subject, "scope": scope, "aud": AUDIENCE} | limited, lifetime)

    def mint_for_attempt(
        self,
        attempt_id: UUID,
        task: Task | None,
        dispatch: int | None,
        lifetime: float = ATTEMPT_LIFETIME,
        scope: Literal["execution", "workload"] = "execution",
        *,
        actor: str | None = None,
    ) -> str:
        claims = {"sub": str(attempt_id), "scope": scope, "aud": ATTEMPT_AUDIENCE, "dispatch": dispatch}
        claims["task"] = None if task is None else task.key
        claims["actor"] = actor
        return self._sign({name: value for name, value in claims.items() if value is not None}, lifetime)

    def verify(self, token: str) -> Principal | AttemptGrant:
        """Raises NotAllowed, saying why."""
        holder = self._verified(token)
        if time.time() > holder.expires + _LEEWAY:
            raise NotAllowed("the token has expired")
        return holder

    def _sign(self, claims: dict[str, Any], lifetime: float) -> str:
        now = int(time.time())
        claims |= {"iat": now, "nbf": now, "exp": now + int(lifetime), "jti": uuid.uuid4().hex}
        return jwt.encode(claims, self.secrets[0], _ALGORITHM)

    def _verify(self, token: str) -> Principal | AttemptGrant:
        for secret in self.secrets:
            try:
                claims = jwt.decode(
                    token,
                    secret,
                    [_ALGORITHM],
                    audience=[AUDIENCE, _LIMITED_AUDIENCE, ATTEMPT_AUDIENCE],
                    leeway=_LEEWAY,
                    options={"require": ["sub", "aud", "exp", "iat"]},
                )
                return _holder(claims)
            except jwt.InvalidSignatureError:
                continue
            except jwt.ExpiredSignatureError:
                raise NotAllowed("the token has expired") from None
            except (jwt.InvalidTokenError, ValueError, TypeError, AttributeError) as error:
                raise NotAllowed(f"the token is not valid: {error}") from None
        raise NotAllowed("the token was not signed with this service's key")


def _holder(claims: dict[str, Any]) -> Principal | AttemptGrant:
    if claims["aud"] in (AUDIENCE, [AUDIENCE], _LIMITED_AUDIENCE):
        if claims.get("scope") not in get_args(Scope) or not _is_name(claims["sub"]):
            raise ValueError("it lacks a subject or a known scope")
        reach = Reach(tuple(claims.get("dags", ())), tuple(claims.get("queues", ())))
        return Principal(claims["sub"], claims["scope"], float(claims["exp"]), reach)
    return AttemptGrant(
        attempt_id=UUID(claims["sub"]),
        task=Task.from_key(claims["task"]) if "task" in claims else None,
        dispatch=int(claims["dispatch"]) if "dispatch" in claims else None,
        scope=claims.get("scope", "execution"),
        issued=float(claims["iat"]),
        expires=float(claims["exp"]),
        actor=claims.get("actor"),
    )


def _is_name(subject: str) -> bool:
    return 0 < len(subject) <= limits.NAME_CHARACTERS and subject.isprintable()
