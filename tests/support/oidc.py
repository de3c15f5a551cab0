"""A real OpenID provider, run on the Node.js that is installed with pyright."""

import json
import secrets
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

from tests.support import node
from wakeful.testing.processes import HOST, ServerProcess, free_port

# Characters that the client must encode before it sends them.
SECRET = "a+secret/with:odd%characters and spaces"
PEOPLE = {"ada": {"name": "Ada", "roles": ["operator"]}, "bob": {"name": "Bob"}}


def new_key():
    key = RSAAlgorithm.to_jwk(rsa.generate_private_key(65537, 2048), as_dict=True)
    del key["key_ops"]
    return key | {"kid": secrets.token_hex(4)}


class Provider:
    """Has the clients `public` and `confidential`. A restart keeps its address, and ends its sessions."""

    def __init__(self, console):
        self._console, self._port, self._process = console, free_port(), None
        self.url = f"http://{HOST}:{self._port}"
        self.keys = [new_key()]

    def start(self, *, refresh=False):
        """Signs with the first of `keys`, and publishes them all."""
        self.stop()
        both = {"redirect_uris": [self._console], "grant_types": ["authorization_code", "refresh_token"]}
        clients = [
            both | {"client_id": "public", "token_endpoint_auth_method": "none"},
            both | {"client_id": "confidential", "client_secret": SECRET},
        ]
        settings = {"port": self._port, "keys": self.keys, "clients": clients, "people": PEOPLE}
        script = Path(__file__).with_name("oidc_provider.mjs")
        self._process = ServerProcess(
            [node.NODE, script, node.folder(), json.dumps(settings | {"refresh": refresh})]
        )
        self._process.wait_until(lambda output: "listening" in output)

    def stop(self):
        if self._process:
            self._process.stop()
            self._process = None
