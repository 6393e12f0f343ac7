"""A worker's token that can be replaced while the worker runs, as it must be after a change of the key."""

from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path

import httpx

from attemptlog.base.errors import BadInput, Unavailable
from attemptlog.base.settings import Settings


def token_in(file: Path) -> str:
    try:
        token = file.read_text(encoding="ascii").strip()
    except (OSError, UnicodeError) as error:
        raise BadInput(f"--token-file: cannot read {file}: {error}") from None
    if not token or not token.isprintable():
        raise BadInput(f"--token-file: {file} does not hold one token")
    return token


def token_source(settings: Settings, file: Path | None) -> Callable[[], str] | None:
    """Where a newer token may appear: in the file, or else in the data folder if the present one is from there."""

    def in_data_folder() -> str:
        token = Settings.load(data=settings.data).token
        return "" if token is None else token.get_secret_value().strip()

    if file is not None:
        return lambda: token_in(file)
    given = settings.token and settings.token.get_secret_value().strip()
    with suppress(BadInput):
        return in_data_folder if in_data_folder() == given else None
    return None


class Rereading(httpx.Auth):
    """When the client's own token is refused, looks for a newer one and asks again with that.

    With `as_outage`, having no newer one yet counts as an outage, so that the caller keeps what it has to send.
    """

    def __init__(self, client_headers: httpx.Headers, source: Callable[[], str], *, as_outage: bool = False) -> None:
        self._as_outage = as_outage
        self._headers = client_headers
        self._source = source

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        sent = request.headers.get("Authorization")
        # Others carry an attempt's token.
        is_own = sent == self._headers["Authorization"]
        response = yield request
        if is_own and response.status_code == httpx.codes.UNAUTHORIZED:
            # The file may be in the middle of being replaced.
            with suppress(BadInput):
                self._headers["Authorization"] = f"Bearer {self._source()}".strip()
            if self._headers["Authorization"] != sent:
                request.headers["Authorization"] = self._headers["Authorization"]
                yield request
            elif self._as_outage:
                raise Unavailable("the worker's token is refused, and it has no newer one")
