"""Keys, and a bundle's last line, which signs the SHA-256 of all the lines before it."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key

from attemptlog.base.errors import AttemptlogError, BadInput
from attemptlog.tools.evidence.lines import encode_line
from attemptlog.tools.text_files import open_text

# So that nothing else which the key signs can pass for a bundle.
_PURPOSE = b"attemptlog evidence "


class NotVerified(AttemptlogError):
    """The bundle is not what was signed, or does not hold together."""


class Signature(msgspec.Struct, frozen=True, tag_field="kind", tag=str.lower):
    lines: int
    public_key: bytes
    ed25519: bytes


def read_private_key(path: Path) -> Ed25519PrivateKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        try:
            key = load_pem_private_key(_read(path), password=None)
        except TypeError:
            raise BadInput(f"--key: {path} has a passphrase; give `--key <(openssl pkey -in FILE)`") from None
        if isinstance(key, Ed25519PrivateKey):
            return key
    raise BadInput(
        f"--key: {path} is not an Ed25519 private key in PEM; `openssl genpkey -algorithm ed25519` makes one"
    )


def read_public_key(path: Path) -> Ed25519PublicKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        if isinstance(key := load_pem_public_key(_read(path)), Ed25519PublicKey):
            return key
    raise BadInput(f"--key: {path} is not an Ed25519 public key in PEM; `openssl pkey -pubout` makes one")


def signed(lines: Iterable[bytes], key: Ed25519PrivateKey) -> Iterator[bytes]:
    hashed, count = hashlib.sha256(), 0
    for line in lines:
        hashed.update(line)
        count += 1
        yield line
    signature = key.sign(_PURPOSE + hashed.hexdigest().encode())
    yield encode_line(Signature(count, key.public_key().public_bytes_raw(), signature))


def copy_if_signed(path: Path, key: Ed25519PublicKey, copy: IO[bytes]) -> None:
    """Copies the lines before the signature, so that what is read later is what was checked. Raises NotVerified."""
    hashed, count, last = hashlib.sha256(), -1, b""
    for line in _lines(path):
        hashed.update(last)
        copy.write(last)
        count, last = count + 1, line
    try:
        signature = msgspec.json.decode(last, type=Signature)
    except (ValueError, RecursionError):
        raise NotVerified("its last line is no signature: it was cut short or added to, or is no bundle") from None
    if encode_line(signature) != last:
        raise NotVerified("its last line, the signature, was changed")
    if signature.public_key != key.public_bytes_raw():
        raise NotVerified("it was not signed with this key")
    if signature.lines != count:
        raise NotVerified(f"{signature.lines} lines were signed and it has {count}: lines were added or left out")
    try:
        key.verify(signature.ed25519, _PURPOSE + hashed.hexdigest().encode())
    except InvalidSignature:
        raise NotVerified("it is not what was signed: a line was changed, replaced or moved") from None


def _lines(path: Path) -> Iterator[bytes]:
    """Each with one line feed, however the file was saved."""
    try:
        with open_text(path) as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    raise NotVerified(f"line {number} is empty, and a bundle is signed with no empty line")
                yield line.removesuffix("\n").encode(errors="surrogateescape") + b"\n"
    except UnicodeError as error:
        raise NotVerified(f"it is not text: {error}") from None
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None


def _read(path: Path) -> bytes:
    try:
        with open_text(path) as file:
            return file.read().encode()
    except OSError as error:
        raise BadInput(f"--key: cannot read {path}: {error.strerror}") from None
