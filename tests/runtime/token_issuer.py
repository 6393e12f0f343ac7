"""An OAuth token URL on loopback, whose tokens a real broker verifies."""

import base64
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

KEY = rsa.generate_private_key(65537, 2048)


def signed(subject, lifetime=600, audience="kafka"):
    now = int(time.time())
    return jwt.encode({"sub": subject, "aud": audience, "iat": now, "exp": now + lifetime}, KEY, "RS256", {"kid": "1"})


def client_token():
    return signed("client")


def token_for_another_service():
    return signed("client", audience="billing")


def broker_settings(folder):
    """The properties and the JVM options that add OAUTHBEARER to a broker's SASL_SSL listener."""
    keys = folder / "keys.json"
    public = jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True)
    keys.write_text(json.dumps({"keys": [public | {"kid": "1"}]}))
    listener, package = "listener.name.sasl_ssl.oauthbearer", "org.apache.kafka.common.security.oauthbearer"
    properties = {
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN,OAUTHBEARER",
        f"{listener}.sasl.jaas.config": f"{package}.OAuthBearerLoginModule required;",
        f"{listener}.sasl.server.callback.handler.class": f"{package}.OAuthBearerValidatorCallbackHandler",
        # The broker ends a session after this time, as it does when the token expires.
        f"{listener}.connections.max.reauth.ms": "3000",
        "sasl.oauthbearer.jwks.endpoint.url": keys.as_uri(),
        "sasl.oauthbearer.expected.audience": "kafka",
    }
    return properties, [f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys.as_uri()}"]


class _Issuing(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        client, _, secret = base64.b64decode(self.headers["Authorization"].split()[1]).decode().partition(":")
        if self.path == "/busy":
            status, body = 503, {}
        elif self.server.secrets.get(client) != secret or form["grant_type"] != ["client_credentials"]:
            status, body = 401, {"error": "invalid_client"}
        else:
            self.server.issued.append((client, form.get("scope")))
            status, body = 200, {"access_token": signed(client), "token_type": "Bearer", "expires_in": 2}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def token_issuer(secrets):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Issuing) as server:
        server.secrets, server.issued, server.url = secrets, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
