"""Downloads files of known checksum, in parallel."""

import hashlib
import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import httpx

from attemptlog.launcher.errors import LaunchError
from attemptlog.launcher.progress import to_stderr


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


def download_all(title: str, downloads: Sequence[Download]) -> None:
    """A target appears only whole and verified. The caller keeps other processes away from the targets."""
    total, received = sum(download.size for download in downloads), 0
    to_stderr(f"Downloading {title} ({total / 1e6:.0f} MB, only this once)")
    pool = ThreadPoolExecutor(max_workers=6)
    try:
        for fetched in as_completed([pool.submit(_fetch, download) for download in downloads]):
            before, received = received, received + fetched.result().size
            if 10 * received // total > 10 * before // total:
                to_stderr(f"  {received / total:.0%} ({received / 1e6:.0f} of {total / 1e6:.0f} MB)")
    finally:
        pool.shutdown(cancel_futures=True)


def _fetch(download: Download) -> Download:
    import pooch
    import requests

    # Its log would show a mirror's password.
    pooch.get_logger().setLevel(logging.WARNING)
    name, shown = download.target.name, httpx.URL(download.url).copy_with(userinfo=b"")
    source = pooch.Pooch(download.target.parent, "", {name: download.sha256}, {name: download.url}, retry_if_failed=2)
    try:
        source.fetch(name, downloader=pooch.HTTPDownloader(verify=os.environ.get("SSL_CERT_FILE") or True))
    except requests.RequestException as error:
        cause = repr(error) if error.response is None else f"HTTP {error.response.status_code}"
        raise LaunchError(f"Cannot download {shown}: {cause}.") from None
    except ValueError:
        raise LaunchError(f"Refusing {shown}: its SHA-256 is not {download.sha256}.") from None
    # It was written as a private temporary file, and a cache may be shared.
    download.target.chmod(0o644)
    return download
