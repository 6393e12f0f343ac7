"""The release that is installed."""

from importlib.metadata import PackageNotFoundError, version


def installed_version() -> str:
    try:
        return version("attemptlog")
    except PackageNotFoundError:
        return version("attemptlog-client")
