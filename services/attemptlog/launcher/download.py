"""Downloads files of known size and checksum, in parallel."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from attemptlog.launcher.errors import LaunchError
from attemptlog.launcher.progress import to_stderr

_TRIES = 3


@dataclass(frozen=True)
class Download:
    url: str
    target: Path
    size: int
    sha256: str

    def is_done(self) -> bool:
        try:
            with self.target.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256
        except OSError:
            return False

    @property
    def url_without_password(self) -> str:
        return str(httpx.URL(self.url).copy_with(userinfo=b""))


def download_all(title: str, downloads: Sequence[Download]) -> None:
    """A target appears only whole and verified. The caller keeps other processes away from the targets."""
    abandoned = threading.Event()
    with (
        _progress(title, sum(download.size for download in downloads)) as advance,
        httpx.Client(follow_redirects=True, timeout=30) as client,
        ThreadPoolExecutor(max_workers=6) as pool,
    ):
        largest_first = sorted(downloads, key=lambda download: -download.size)
        try:
            for finished in as_completed(
                [pool.submit(_fetch_with_retries, client, download, advance, abandoned) for download in largest_first]
            ):
                finished.result()
        finally:
            abandoned.set()


def _fetch_with_retries(
    client: httpx.Client, download: Download, advance: Callable[[int], None], abandoned: threading.Event
) -> None:
    for attempt in range(1, _TRIES + 1):
        if abandoned.is_set():
            return
        try:
            _fetch(client, download, advance, abandoned)
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            if attempt == _TRIES or (status < 500 and status != httpx.codes.TOO_MANY_REQUESTS):
                raise LaunchError(f"Cannot download {download.url_without_password}: HTTP {status}.") from None
        except httpx.HTTPError as error:
            if attempt == _TRIES:
                raise LaunchError(f"Cannot download {download.url_without_password}: {error!r}.") from error
        else:
            return
        abandoned.wait(0.25 * attempt**2)


def _fetch(
    client: httpx.Client, download: Download, advance: Callable[[int], None], abandoned: threading.Event
) -> None:
    partial = download.target.with_name(f"{download.target.name}.partial")
    digest = hashlib.sha256()
    received = 0
    try:
        with client.stream("GET", download.url) as response, partial.open("wb") as file:
            for chunk in response.raise_for_status().iter_bytes():
                if abandoned.is_set():
                    return
                file.write(chunk)
                digest.update(chunk)
                received += len(chunk)
                advance(len(chunk))
                if received > download.size:
                    break
        if digest.hexdigest() != download.sha256:
            raise LaunchError(
                f"Refusing {download.url_without_password}: its SHA-256 is {digest.hexdigest()}, "
                f"and {download.sha256} was expected."
            )
        partial.replace(download.target)
    except httpx.HTTPError:
        advance(-received)
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and a line for each quarter elsewhere."""
    to_stderr(f"Downloading {title} ({total / 1e6:.0f} MB, only this once)")
    console = Console(stderr=True)
    if console.is_interactive:
        columns = (BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn())
        with Progress(*columns, console=console, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=total)
            yield lambda count: bar.advance(task, count)
        return

    received = quarters_shown = 0
    counting = threading.Lock()

    def advance(count: int) -> None:
        nonlocal received, quarters_shown
        with counting:
            received += count
            if (quarters := min(4, 4 * received // total)) > quarters_shown:
                quarters_shown = quarters
                to_stderr(f"  {25 * quarters}% ({received / 1e6:.0f} of {total / 1e6:.0f} MB)")

    yield advance
