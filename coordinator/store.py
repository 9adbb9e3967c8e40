"""The coordinator's state folder: its key, the join token and the membership."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter

from grassroots.coordinator.membership import Account, Membership
from grassroots.core.errors import StorageError
from grassroots.core.files import write_atomically
from grassroots.core.settings.learning import Learning
from grassroots.learning.registry import make_learner
from grassroots.protocol.addresses import Address
from grassroots.protocol.keys import KeyPair, Token

FORMAT_VERSION = 3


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


def _from_version_1(membership: Membership) -> Membership:
    """Every member had rows in the model. The identity was the settings', not the learner's."""
    old = membership.identity
    membership.accounts = {member.name: Account() for member in membership.members.values()}
    membership.founder = next(iter(membership.accounts), None) if membership.started else None
    if membership.columns and old["method"] == "covariance":
        settings = Learning.parse({k: v for k, v in old.items() if k in Learning.model_fields})
        identity = make_learner(settings, membership.columns).identity
        membership.identity = identity | {"half_life in rows": old["half_life in rows"]}
    return membership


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

    def load(self) -> Membership:
        if not self._membership.exists():
            return Membership()
        try:
            record = json.loads(self._membership.read_bytes())
            if (version := record.pop("format_version")) not in range(1, FORMAT_VERSION + 1):
                raise ValueError(f"it has format version {version}: upgrade Grassroots")
            # Version 3 added mutes and changed settings, whose defaults are that there are none.
            membership = TypeAdapter(Membership).validate_python(record)
            return _from_version_1(membership) if version == 1 else membership
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise StorageError(f"cannot resume from {self._membership}: {error}") from error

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
