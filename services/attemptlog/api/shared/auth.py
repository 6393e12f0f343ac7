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


def _requires(*scopes: Scope) -> Callable[[Holder], Awaitable[Principal]]:
    async def principal(holder: Holder) -> Principal:
        if not isinstance(holder, Principal) or holder.scope not in scopes:
            raise HTTPException(403, f"this needs a token with at least the scope {scopes[0]}; see `attemptlog token`")
        return holder

    return principal


Reader = Annotated[Principal, Depends(_requires("read", "worker", "operator"))]
Worker = Annotated[Principal, Depends(_requires("worker", "operator"))]
Operator = Annotated[Principal, Depends(_requires("operator"))]
