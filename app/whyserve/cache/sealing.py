"""Cache entries that only someone who has the row can find or read.

Some answers repeat a row's values, such as a text's words or a counterfactual's changes. So each
entry is encrypted with a key that comes from its row and is stored nowhere. A cache then holds
nothing to erase, and an entry that was damaged or swapped is a miss.
"""

import hashlib
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


class Seal:
    """The name and the key of one entry."""

    __slots__ = ("_key", "name")

    def __init__(self, plan_key: bytes, row_digest: bytes) -> None:
        both = hashlib.sha512(plan_key + row_digest).digest()
        self.name, self._key = both[:32], both[32:]

    def close(self, content: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + AESGCM(self._key).encrypt(nonce, content, None)

    def open(self, stored: bytes | None) -> bytes | None:
        if not stored:
            return None
        try:
            return AESGCM(self._key).decrypt(stored[:_NONCE_BYTES], stored[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            return None
