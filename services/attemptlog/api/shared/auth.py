"""Who is calling, and whether they may."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from attemptlog.api.shared.context import Context
from attemptlog.base.errors import NotAllowed
from attemptlog.base.tokens import AttemptGrant, Principal, Scope

_bearer = HTTPBearer(auto_error=False, description="A token from `attemptlog token`")


async def token_holder(
    context: Context, credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Principal | AttemptGrant:
    try:
        if credentials is None:
            raise NotAllowed("this route needs a token: Authorization: Bearer <token>")
        return context.tokens.verify(credentials.credentials)
    except NotAllowed as error:
        raise HTTPException(401, str(error), {"WWW-Authenticate": "Bearer"}) from None


Holder = Annotated[Principal | AttemptGrant, Depends(token_holder)]


def _requires(*scopes: Scope, limited: bool = False) -> Callable[[Holder], Awaitable[Principal]]:
    async def principal(holder: Holder) -> Principal:
        if not isinstance(holder, Principal) or holder.scope not in scopes:
            raise HTTPException(403, f"this needs a token with at least the scope {scopes[0]}; see `attemptlog token`")
        if holder.reach.is_limited and not limited:
            raise HTTPException(403, f"this needs a token for all tasks, and yours is limited to {holder.reach}")
        return holder

    return principal


# These refuse a token that is limited to some Dags or queues, so a route is closed to it until it says otherwise.
Reader = Annotated[Principal, Depends(_requires("read", "worker", "operator"))]
Worker = Annotated[Principal, Depends(_requires("worker", "operator"))]
Operator = Annotated[Principal, Depends(_requires("operator"))]
# A route that takes one of these shows and changes nothing outside the caller's `reach`.
LimitedReader = Annotated[Principal, Depends(_requires("read", "worker", "operator", limited=True))]
LimitedWorker = Annotated[Principal, Depends(_requires("worker", "operator", limited=True))]
LimitedOperator = Annotated[Principal, Depends(_requires("operator", limited=True))]
