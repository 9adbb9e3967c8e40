"""CURVE keys and the join token. Secrets are stored for their owner only, and never shown."""

import base64
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import zmq
from zmq.utils import z85

from grassroots.core.errors import SettingsError, StorageError
from grassroots.core.files import write_atomically
from grassroots.protocol.addresses import Address, dialable

SECRET_BYTES = 16
TOKEN_PREFIX = "grassroots1:"


@dataclass(frozen=True)
class KeyPair:
    """Both keys in Z85. The public one is a process's identity."""

    public: str
    secret: str = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls(*(key.decode() for key in zmq.curve_keypair()))

    @classmethod
    def load(cls, path: Path) -> Self:
        secret = _read(path, "key")
        try:
            if len(secret) != 40:
                raise ValueError
            return cls(zmq.curve_public(secret.encode()).decode(), secret)
        except (ValueError, zmq.ZMQError):
            raise StorageError(f"{path} is damaged: it does not hold a key") from None

    @classmethod
    def load_or_create(cls, path: Path) -> Self:
        if not path.exists():
            write_atomically(path, f"{cls.generate().secret}\n".encode(), private=True)
        return cls.load(path)


@dataclass(frozen=True)
class Token:
    """Where the coordinator is, how to recognise it, and the secret that lets an agent enrol."""

    address: Address
    key: str
    secret: bytes = field(repr=False, default_factory=lambda: secrets.token_bytes(SECRET_BYTES))

    def save(self, path: Path) -> None:
        code = base64.urlsafe_b64encode(z85.decode(self.key.encode()) + self.secret).decode()
        write_atomically(path, f"{TOKEN_PREFIX}{code}@{self.address}\n".encode(), private=True)

    @classmethod
    def load(cls, path: Path) -> Self:
        if str(path).startswith(TOKEN_PREFIX):
            raise SettingsError("give the name of a file that holds the token, not the token")
        code, _, address = _read(path, "token").partition("@")
        try:
            content = base64.urlsafe_b64decode(code.removeprefix(TOKEN_PREFIX))
            if not code.startswith(TOKEN_PREFIX) or len(content) != 32 + SECRET_BYTES:
                raise ValueError
            return cls(dialable(address), z85.encode(content[:32]).decode(), content[32:])
        except ValueError:
            raise StorageError(
                f"{path} does not hold a join token: copy the whole of the file `token` "
                "from the coordinator's state folder"
            ) from None


def _read(path: Path, what: str) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(1024).strip()
    except OSError as error:
        raise StorageError(f"cannot read the {what} {path}: {error.strerror}") from error
