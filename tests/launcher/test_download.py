import hashlib
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from attemptlog.launcher import LaunchError, cache_folder, kafka_jars

JAR = b"the bytes of a jar"


class Mirror(ThreadingHTTPServer):
    """Answers every request with `body`, after cutting the first `interruptions` answers short."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), MirrorHandler)
        self.body = JAR
        self.status = 200
        self.interruptions = 0
        self.requests: list[str] = []


class MirrorHandler(BaseHTTPRequestHandler):
    server: Mirror

    def do_GET(self) -> None:
        mirror = self.server
        mirror.requests.append(self.path)
        self.send_response(mirror.status)
        self.send_header("Content-Length", str(len(mirror.body)))
        self.end_headers()
        self.wfile.write(mirror.body[:5] if len(mirror.requests) <= mirror.interruptions else mirror.body)


@pytest.fixture
def mirror(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Mirror]:
    pins = tmp_path / "pins.txt"
    pins.write_text(f"org.example:broker:1.0 {len(JAR)} {hashlib.sha256(JAR).hexdigest()}\n")
    monkeypatch.setattr(kafka_jars, "_PINS", pins)
    monkeypatch.setenv("ATTEMPTLOG_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("KAFKA_HOME", raising=False)
    with Mirror() as server:
        monkeypatch.setenv("ATTEMPTLOG_MAVEN_MIRROR", f"http://me:secret@127.0.0.1:{server.server_port}/maven/")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_concurrent_callers_download_once_and_show_progress(mirror: Mirror, capsys: pytest.CaptureFixture[str]) -> None:
    with ThreadPoolExecutor(4) as pool:
        class_paths = list(pool.map(lambda _: kafka_jars.kafka_class_path(), range(4)))
    assert [jar.read_bytes() for (jar,) in class_paths] == [JAR] * 4
    assert mirror.requests == ["/maven/org/example/broker/1.0/broker-1.0.jar"]
    shown = capsys.readouterr()
    assert "Downloading Apache Kafka" in shown.err
    assert "100%" in shown.err
    assert shown.out == ""


def test_a_bad_checksum_is_refused_and_nothing_is_kept(mirror: Mirror) -> None:
    mirror.body = JAR.upper()
    with pytest.raises(LaunchError, match=r"Refusing .*broker-1\.0\.jar: its SHA-256 is"):
        kafka_jars.kafka_class_path()
    assert list(cache_folder().rglob("broker*")) == []


def test_an_interrupted_download_is_tried_again(mirror: Mirror) -> None:
    mirror.interruptions = 1
    (jar,) = kafka_jars.kafka_class_path()
    assert jar.read_bytes() == JAR
    assert len(mirror.requests) == 2


def test_a_damaged_cache_is_repaired(mirror: Mirror) -> None:
    (jar,) = kafka_jars.kafka_class_path()
    jar.write_bytes(JAR.upper())
    assert kafka_jars.kafka_class_path() == [jar]
    assert jar.read_bytes() == JAR


def test_a_missing_jar_names_the_ways_out_but_not_the_password(mirror: Mirror) -> None:
    mirror.status = 404
    with pytest.raises(LaunchError, match=r"HTTP 404.*ATTEMPTLOG_MAVEN_MIRROR.*KAFKA_HOME") as refusal:
        kafka_jars.kafka_class_path()
    assert "secret" not in str(refusal.value)


def test_kafka_home_replaces_the_download(mirror: Mirror, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("KAFKA_HOME", str(tmp_path))
    (tmp_path / "libs").mkdir()
    old = tmp_path / "libs" / "kafka_2.13-3.9.0.jar"
    old.touch()
    with pytest.raises(LaunchError, match="does not hold Kafka 4 or later"):
        kafka_jars.kafka_class_path()
    current = old.rename(old.with_name("kafka_2.13-4.1.0.jar"))
    assert kafka_jars.kafka_class_path() == [current]
    assert mirror.requests == []
