from fastapi import FastAPI

from attemptlog.api.context import ApiContext


def add_web_page(app: FastAPI, context: ApiContext) -> None:
    pass
