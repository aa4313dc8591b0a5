"""The keys that callers send: where they are read from, and how they are compared and named without being kept."""

import hmac
from collections.abc import Mapping

CREDENTIAL_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")


def credentials_in(headers: Mapping[str, str]) -> list[str]:
    values = (headers.get(name, "").strip() for name in CREDENTIAL_HEADERS)
    return [value[7:].strip() if value[:7].lower() == "bearer " else value for value in values if value]


def tenant_for_credential(credential: str, secret: bytes) -> str:
    return "key-" + hmac.digest(secret, credential.encode(), "sha256").hex()[:24]


def same_secret(offered: list[str], secret: str) -> bool:
    return hmac.compare_digest("".join(offered).encode(), secret.encode())
