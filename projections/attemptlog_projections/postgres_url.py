"""PostgreSQL's connection URLs, as libpq reads them and providers hand them out. No message repeats the password."""

import os
import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_TLS_OPTIONS = ("sslmode", "sslrootcert", "sslcrl", "sslcert", "sslkey")
# The `ssl` option of JDBC and of other drivers.
_SSL_SWITCH = {"true": "require", "1": "require", "false": "disable", "0": "disable"}
# Options that the driver does not know, and would send to the server as settings. Times are as in libpq.
_NUMBERS = {
    "connect_timeout": 5,
    "keepalives": 1,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_WITHOUT_EFFECT = (
    "channel_binding",
    "fallback_application_name",
    "gssdelegation",
    "gssencmode",
    "load_balance_hosts",
    "pgbouncer",
    "require_auth",
    "sslcompression",
    "sslsni",
    "supa",
)


def is_postgres(text: str) -> bool:
    return re.match(r"\s*postgres(ql)?(\+\w+)?://", text) is not None


@dataclass(frozen=True, repr=False)
class PostgresUrl:
    # `user:password@`, `host:port` and `/database`, spelled as in a URL.
    login: str
    hosts: list[str]
    path: str
    options: dict[str, str]
    numbers: dict[str, int]
    # Set if the server is to be verified by the system's certificate authorities.
    tls: ssl.SSLContext | None
    # Demands on the way of logging in, which the driver cannot check.
    unenforced: list[str]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError, naming the mistake."""
        rest = text.strip().partition("://")[2]
        login, at, rest = rest.partition("@") if _has_login(rest) else ("", "", rest)
        address, _, query = rest.partition("?")
        hosts, slash, database = address.partition("/")
        if "@" in hosts:
            raise ValueError("the URL holds more than one @; within a password, write it as %40")
        pairs = parse_qsl(query)
        options = dict(pairs)
        given_hosts = [host for name, value in pairs if name == "host" for host in value.split(",")]
        options.pop("host", None)
        listed = _hosts(hosts, given_hosts, options.pop("port", ""))
        if len(listed) > 1:
            options.setdefault("target_session_attrs", os.environ.get("PGTARGETSESSIONATTRS", "read-write"))
        if options.get("gssencmode") == "require":
            raise ValueError("gssencmode=require is not supported; encrypt with sslmode=verify-full")
        unenforced = ["channel_binding"] * (options.get("channel_binding") == "require")
        unenforced += ["require_auth"] * ("require_auth" in options)
        for name in _WITHOUT_EFFECT:
            options.pop(name, None)
        numbers = {name: _number(name, options.pop(name, str(usual))) for name, usual in _NUMBERS.items()}
        tls = _settle_tls(options)
        return cls(quote(login, safe="%:") + at, listed, slash + database, options, numbers, tls, unenforced)

    @property
    def name(self) -> str:
        return f"postgresql://{','.join(self.hosts)}{self.path}"

    def dsn(self, host: str) -> str:
        return f"postgresql://{self.login}{host}{self.path}?{urlencode(self.options)}"


def _has_login(rest: str) -> bool:
    """A password may hold a slash or a question mark, and an option may hold an @."""
    before, at, _ = rest.partition("@")
    return bool(at) and "=" not in before.partition("/")[2].partition("?")[2]


def _hosts(in_address: str, in_options: list[str], ports: str) -> list[str]:
    if in_address:
        hosts = in_address.split(",")
    else:
        hosts = [quote(host, safe="") if host.startswith("/") else host for host in in_options] or [""]
    if ports:
        each = ports.split(",") if "," in ports else [ports] * len(hosts)
        if len(each) != len(hosts):
            raise ValueError(f"the URL has {len(hosts)} hosts and {len(each)} ports")
        hosts = [host if _port(host) else f"{host}:{port}" for host, port in zip(hosts, each, strict=True)]
    for host in hosts:
        _port(host)
    return hosts


def _port(host: str) -> int | None:
    try:
        return urlsplit(f"//{host}").port
    except ValueError:
        raise ValueError("the URL has a host or a port that is not valid") from None


def _number(name: str, value: str) -> int:
    if not (value.isascii() and value.isdigit() and int(value) < 2**31):
        raise ValueError(f"{name} must be a whole number")
    return int(value)


def _settle_tls(options: dict[str, str]) -> ssl.SSLContext | None:
    """Checks the options now, because a missing file would later look like any other failure to connect."""
    if switch := options.pop("ssl", None):
        options.setdefault("sslmode", _SSL_SWITCH.get(switch.lower(), switch))
    tls = {name: options.get(name) or os.environ.get(f"PG{name.upper()}", "") for name in _TLS_OPTIONS}
    by_system = tls["sslrootcert"] == "system"
    mode = tls["sslmode"].replace("_", "-") or ("verify-full" if by_system else "prefer")
    if mode not in _SSL_MODES:
        raise ValueError(f"sslmode must be one of {', '.join(_SSL_MODES)}")
    if by_system and mode != "verify-full":
        raise ValueError("sslrootcert=system needs sslmode=verify-full")
    files = [] if mode == "disable" else ["sslcert", "sslkey"]
    if mode in _SSL_MODES[3:] and not by_system:
        files += ["sslrootcert", "sslcrl"]
    for name in files:
        if tls[name]:
            try:
                Path(tls[name]).open("rb").close()
            except OSError as error:
                raise ValueError(f"{name}: cannot read {tls[name]}: {error.strerror}") from None
    if not by_system:
        return None
    context = ssl.create_default_context()
    if tls["sslcert"]:
        try:
            context.load_cert_chain(tls["sslcert"], tls["sslkey"] or None, options.get("sslpassword", ""))
        except ssl.SSLError as error:
            raise ValueError(f"sslcert: cannot use {tls['sslcert']}: {error}") from None
    return context
