"""Kafka's class path: an installation named by KAFKA_HOME, or the pinned jars from Maven Central."""

import os
from pathlib import Path

import httpx

from attemptlog.launcher.cache import cache_folder, installing_into
from attemptlog.launcher.download import Download, download_all
from attemptlog.launcher.errors import LaunchError

KAFKA_VERSION = "4.3.2"
MAVEN_CENTRAL = "https://repo.maven.apache.org/maven2"
_PINS = Path(__file__).with_name("kafka-jars.txt")


def kafka_class_path() -> list[Path]:
    if home := os.environ.get("KAFKA_HOME"):
        return _installed_jars(Path(home).absolute())
    folder = cache_folder() / f"kafka-{KAFKA_VERSION}"
    jars = _pinned_jars(_repository(), folder)
    if not all(jar.is_done() for jar in jars):
        with installing_into(folder):
            if missing := [jar for jar in jars if not jar.is_done()]:
                try:
                    download_all(f"Apache Kafka {KAFKA_VERSION}", missing)
                except LaunchError as error:
                    raise LaunchError(
                        f"{error} ATTEMPTLOG_MAVEN_MIRROR chooses another Maven repository, "
                        "and KAFKA_HOME an installed Kafka."
                    ) from error
    return [jar.target for jar in jars]


def _installed_jars(home: Path) -> list[Path]:
    brokers = list(home.glob("libs/kafka_2.*-*.jar"))
    if not brokers or any(jar.name.split("-")[1].startswith(("0.", "1.", "2.", "3.")) for jar in brokers):
        raise LaunchError(
            f"KAFKA_HOME is {home}, but {home / 'libs'} does not hold Kafka 4 or later. "
            f"Correct it, or unset it to download Kafka {KAFKA_VERSION}."
        )
    return sorted(home.glob("libs/*.jar"))


def _repository() -> str:
    address = os.environ.get("ATTEMPTLOG_MAVEN_MIRROR") or MAVEN_CENTRAL
    try:
        is_http = httpx.URL(address).scheme in ("http", "https")
    except httpx.InvalidURL:
        is_http = False
    if not is_http:
        raise LaunchError(f"ATTEMPTLOG_MAVEN_MIRROR must be an http or https address, such as {MAVEN_CENTRAL}.")
    return address.rstrip("/")


def _pinned_jars(repository: str, folder: Path) -> list[Download]:
    jars = []
    for line in _PINS.read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            coordinates, size, sha256 = line.split()
            group, artifact, version = coordinates.split(":")
            name = f"{artifact}-{version}.jar"
            url = f"{repository}/{group.replace('.', '/')}/{artifact}/{version}/{name}"
            jars.append(Download(url, folder / name, int(size), sha256))
    return jars
