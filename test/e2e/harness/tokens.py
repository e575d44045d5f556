"""A signing key, and tokens for pools that trust it."""

import time
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat


class Signer:
    """`auth` is a Pool's `spec.gateway.auth` that trusts it."""

    def __init__(self) -> None:
        key = Ed25519PrivateKey.generate()
        self._key = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        pem = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
        self.auth = {"mode": "Token", "publicKeys": [{"pem": pem}]}

    def token(self, audience: str, key: str, **claims: Any) -> str:
        return str(
            jwt.encode({"aud": audience, "key": key, "exp": int(time.time()) + 3600, **claims}, self._key, "EdDSA")
        )
