from starlette.types import ASGIApp

from attemptlog.api.context import ApiContext


def with_execution_api(app: ASGIApp, context: ApiContext) -> ASGIApp:
    return app
