"""The coordinator's state folder: its key, the join token and the membership."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from grassroots.coordinator.membership import Membership
from grassroots.core.errors import SettingsError, StorageError
from grassroots.core.files import write_atomically
from grassroots.protocol.addresses import Address
from grassroots.protocol.keys import KeyPair, Token

FORMAT_VERSION = 1


def issue_token(folder: Path, keys: KeyPair, address: Address) -> Token:
    """The folder's token, made or pointed at `address` if need be. Its secret stays the same."""
    path = folder / "token"
    old = Token.load(path) if path.exists() else None
    token = (
        replace(old, address=address)
        if old and old.key == keys.public
        else Token(address, keys.public)
    )
    if token != old:
        token.save(path)
    return token


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._saved = b""

    @property
    def _membership(self) -> Path:
        return self.folder / "membership.json"

    @property
    def _control(self) -> Path:
        return self.folder / "control.json"

    def load(self, identity: dict[str, Any], *, reset: bool) -> Membership:
        """The stored membership. Other settings than its model's need a `reset`."""
        if not self._membership.exists():
            return Membership(identity)
        try:
            record = json.loads(self._membership.read_bytes())
            if (version := record.pop("format_version")) != FORMAT_VERSION:
                raise ValueError(f"it has format version {version}: upgrade Grassroots")
            membership = TypeAdapter(Membership).validate_python(record)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise StorageError(f"cannot resume from {self._membership}: {error}") from error
        old = membership.identity
        changes = [f"{k} was {old.get(k)}" for k, value in identity.items() if old.get(k) != value]
        if changes and membership.started:
            if not reset:
                raise SettingsError(
                    f"the fleet's model was learned with other settings ({', '.join(changes)}): "
                    "restore them, or add --reset to start a new model"
                )
            membership.reset()
        membership.identity = identity
        return membership

    def save(self, membership: Membership) -> None:
        record = {"format_version": FORMAT_VERSION, **asdict(membership)}
        if (content := json.dumps(record, indent=1).encode()) != self._saved:
            write_atomically(self._membership, content)
            self._saved = content

    def announce(self, address: Address, key: Path) -> None:
        """Say how an operator's commands reach the running coordinator."""
        record = {"address": str(address), "key": str(key.absolute())}
        write_atomically(self._control, json.dumps(record).encode())

    def find(self) -> tuple[str, KeyPair]:
        """The inverse of `announce`."""
        try:
            record = json.loads(self._control.read_bytes())
            own = self.folder / "key"
            return str(record["address"]), KeyPair.load(
                own if own.exists() else Path(record["key"])
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise StorageError(f"{self.folder} is not a coordinator's state folder") from error
