"""Minting and checking tokens: HS512 JWTs, for people and programs (a scope) or for one attempt."""

import hashlib
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, get_args
from uuid import UUID

import jwt

from attemptlog.base.errors import BadInput, NotAllowed
from attemptlog.base.revocation import Issue, Revoked
from attemptlog.base.settings import Settings
from attemptlog_events import limits
from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_events.task import Task

Scope = Literal["read", "worker", "operator"]
AUDIENCE = "attemptlog"
ATTEMPT_AUDIENCE = "urn:airflow.apache.org:task"
ATTEMPT_LIFETIME = 600
# A release that knows no limits refuses these audiences. It would ignore a claim, and show everything.
_LIMITED_AUDIENCE = "attemptlog:limited"
_LIMITED_ATTEMPT_AUDIENCE = "attemptlog:limited-attempt"
_ALGORITHM = "HS512"
_LEEWAY = 10
_SHORTEST_SECRET = 32


@dataclass(frozen=True, slots=True)
class Principal:
    subject: str
    scope: Scope
    expires: float
    reach: Reach
    issue: Issue


@dataclass(frozen=True, slots=True)
class AttemptGrant:
    """Permission to act as one attempt. A token minted by Airflow names neither the task nor the dispatch."""

    attempt_id: UUID
    task: Task | None
    dispatch: int | None
    scope: str
    issued: float
    expires: float
    # A renewed token keeps the id of the first, so that revoking one revokes them all.
    issue: Issue
    # The token that it was minted with, whose reach it has and with which it is revoked.
    minter: Issue | None
    reach: Reach

    @property
    def actor(self) -> str | None:
        return None if self.minter is None else self.minter.subject


class Tokens:
    def __init__(self, secret: str, previous: Sequence[str] = ()) -> None:
        if len(secret) < _SHORTEST_SECRET:
            raise BadInput(f"ATTEMPTLOG_JWT_SECRET needs {_SHORTEST_SECRET} characters or more; 64 are better")
        self.secrets = (secret, *previous)
        self.revoked = Revoked()
        # A worker sends the same token with every heartbeat. Only expiry and revocation need checking each time.
        self._verified = lru_cache(maxsize=32768)(self._verify)

    @classmethod
    def from_settings(cls, settings: Settings) -> "Tokens":
        if settings.jwt_secret is None:
            raise BadInput("ATTEMPTLOG_JWT_SECRET is not set; set it, or run `attemptlog dev`, which makes one")
        previous = "" if settings.jwt_previous_secrets is None else settings.jwt_previous_secrets.get_secret_value()
        return cls(settings.jwt_secret.get_secret_value(), [old.strip() for old in previous.split(",") if old.strip()])

    def mint(self, subject: str, scope: Scope, lifetime: float, reach: Reach = EVERYTHING) -> str:
        require_subject(subject)
        if reach.queues and scope != "worker":
            raise BadInput(f"only a token with the scope worker can be limited to queues, not one with {scope}")
        audience = _LIMITED_AUDIENCE if reach.is_limited else AUDIENCE
        return self._sign({"sub": subject, "scope": scope, "aud": audience}, reach, lifetime)

    def mint_for_attempt(
        self,
        attempt_id: UUID,
        task: Task | None,
        dispatch: int | None,
        lifetime: float = ATTEMPT_LIFETIME,
        scope: Literal["execution", "workload"] = "execution",
        *,
        using: Principal | AttemptGrant | None = None,
    ) -> str:
        """`using` is whoever asks for it, or the attempt's earlier token, which this one renews."""
        reach = EVERYTHING if using is None else using.reach
        audience = _LIMITED_ATTEMPT_AUDIENCE if reach.is_limited else ATTEMPT_AUDIENCE
        claims: dict[str, Any] = {"sub": str(attempt_id), "scope": scope, "aud": audience, "dispatch": dispatch}
        claims["task"] = None if task is None else task.key
        if isinstance(using, Principal):
            claims["minter"] = using.issue
        elif using is not None:
            claims |= {"minter": using.minter, "first": using.issue.token_id}
        return self._sign(claims, reach, lifetime)

    def verify(self, token: str) -> Principal | AttemptGrant:
        """Raises NotAllowed, saying why."""
        holder = self._verified(token)
        if time.time() > holder.expires + _LEEWAY:
            raise NotAllowed("the token has expired")
        if holder.issue in self.revoked:
            raise NotAllowed("the token has been revoked")
        if isinstance(holder, AttemptGrant) and holder.minter is not None and holder.minter in self.revoked:
            raise NotAllowed("the token was minted with one that has been revoked")
        return holder

    def _sign(self, claims: dict[str, Any], reach: Reach, lifetime: float) -> str:
        now = int(time.time())
        claims |= {"dags": reach.dags or None, "queues": reach.queues or None}
        claims |= {"iat": now, "nbf": now, "exp": now + int(lifetime), "jti": uuid.uuid4().hex}
        return jwt.encode({name: it for name, it in claims.items() if it is not None}, self.secrets[0], _ALGORITHM)

    def _verify(self, token: str) -> Principal | AttemptGrant:
        for secret in self.secrets:
            try:
                claims = jwt.decode(
                    token,
                    secret,
                    [_ALGORITHM],
                    audience=[AUDIENCE, _LIMITED_AUDIENCE, ATTEMPT_AUDIENCE, _LIMITED_ATTEMPT_AUDIENCE],
                    leeway=_LEEWAY,
                    options={"require": ["sub", "aud", "exp", "iat"]},
                )
                return _holder(token, claims)
            except jwt.InvalidSignatureError:
                continue
            except jwt.ExpiredSignatureError:
                raise NotAllowed("the token has expired") from None
            except (jwt.InvalidTokenError, ValueError, TypeError, AttributeError) as error:
                raise NotAllowed(f"the token is not valid: {_flaw(error)}") from None
        raise NotAllowed("the token was not signed with this service's key")


def _flaw(error: Exception) -> str:
    match error:
        case jwt.DecodeError():
            return "it is cut short or damaged; give all of it, with its two dots"
        case jwt.ImmatureSignatureError():
            return "it is dated in the future; check the clock of the machine that made it"
        case jwt.MissingRequiredClaimError():
            return f"it lacks the claim {error.claim}"
        case jwt.InvalidTokenError():
            return "it was made for another service"
    return str(error)


def holder_of(token: str) -> Principal | AttemptGrant:
    """What a token says of itself, unchecked. That is enough to revoke it, whichever key signed it."""
    try:
        return _holder(token, jwt.decode(token, options={"verify_signature": False}))
    except (jwt.InvalidTokenError, ValueError, TypeError, AttributeError, KeyError):
        raise BadInput("that is not a token of attemptlog's; give all of it, with its two dots") from None


def _holder(token: str, claims: dict[str, Any]) -> Principal | AttemptGrant:
    reach = Reach(tuple(claims.get("dags", ())), tuple(claims.get("queues", ())))
    # Another program may sign tokens with no id. The signature is left out, as base64 can spell it in several ways.
    token_id = claims.get("first") or claims.get("jti") or hashlib.sha256(token.rpartition(".")[0].encode()).hexdigest()
    issue = Issue(str(token_id), claims["sub"], float(claims["iat"]))
    if claims["aud"] in (AUDIENCE, [AUDIENCE], _LIMITED_AUDIENCE):
        if claims.get("scope") not in get_args(Scope) or not _is_name(claims["sub"]):
            raise ValueError("it lacks a subject or a known scope")
        return Principal(claims["sub"], claims["scope"], float(claims["exp"]), reach, issue)
    return AttemptGrant(
        attempt_id=UUID(claims["sub"]),
        task=Task.from_key(claims["task"]) if "task" in claims else None,
        dispatch=int(claims["dispatch"]) if "dispatch" in claims else None,
        scope=claims.get("scope", "execution"),
        issued=float(claims["iat"]),
        expires=float(claims["exp"]),
        issue=issue,
        minter=Issue(*claims["minter"]) if "minter" in claims else None,
        reach=reach,
    )


def require_subject(subject: str) -> None:
    if not _is_name(subject):
        raise BadInput(f"a token's subject has 1 to {limits.NAME_CHARACTERS} printable characters")


def _is_name(subject: str) -> bool:
    return 0 < len(subject) <= limits.NAME_CHARACTERS and subject.isprintable()
