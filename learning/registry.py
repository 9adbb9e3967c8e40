"""Methods and combination rules by name.

Settings, which may come from the network, only ever pick from these tables: what is built in,
what this process registered, and what installed packages declare as entry points.
"""

import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from grassroots.core.errors import SettingsError
from grassroots.core.limits import BLOCK_CELLS_MAX
from grassroots.core.settings.learning import Learning
from grassroots.learning.learner import Learner

if TYPE_CHECKING:
    from grassroots.learning.diffusion.combining import Combiner

Method: TypeAlias = Callable[[Learning, Sequence[str]], Learner]
"""Makes a learner from the settings and the feature names: a `Learner` class or a `Diffusion`.
If it has a `check_settings(settings)`, that runs before any agent starts."""
Registered: TypeAlias = Mapping[str, Mapping[str, Any]]


class _Table:
    def __init__(self, setting: str, group: str, built_in: Mapping[str, str]) -> None:
        self.setting = setting
        self.group = group
        self.built_in = built_in
        self.registered: dict[str, Any] = {}
        self._loaded: dict[str, Any] = {}

    def register(self, name: str, code: object) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            raise SettingsError(f"{name!r} is not a name of up to 64 letters, digits, - . and _")
        if name in self.built_in:
            raise SettingsError(f"{name} is built in: choose another name")
        if not callable(code):
            raise SettingsError(f"{name} must be callable, and {type(code).__name__} is not")
        self.registered[name] = code

    def find(self, name: str) -> Any:
        if name in self.registered:
            return self.registered[name]
        if name not in self._loaded:
            path = self.built_in.get(name)
            self._loaded[name] = pkgutil.resolve_name(path) if path else self._installed(name)
        return self._loaded[name]

    def _installed(self, name: str) -> Any:
        # Importing this and reading every package's metadata would slow each agent's start.
        from importlib.metadata import entry_points

        installed = entry_points(group=self.group)
        if name not in installed.names:
            known = ", ".join(sorted({*self.built_in, *self.registered, *installed.names}))
            raise SettingsError(f"{self.setting}: {name!r} is not installed; choose from {known}")
        try:
            return installed[name].load()
        except Exception as error:
            raise SettingsError(f"the plug-in {name} failed to load: {error!r}") from error


_METHODS = _Table(
    "method",
    "grassroots.methods",
    {
        "covariance": "grassroots.learning.covariance:CovarianceLearner",
        "atc": "grassroots.learning.diffusion.subspace:SubspaceLearner",
        "cta": "grassroots.learning.diffusion.subspace:SubspaceLearner",
        "drsgd": "grassroots.learning.diffusion.consensus:ConsensusLearner",
    },
)
_COMBINERS = _Table(
    "combine",
    "grassroots.combiners",
    {
        name: f"grassroots.learning.diffusion.combining:{name}"
        for name in ("frechet", "chordal", "step")
    },
)


def register_method(name: str, method: Method) -> None:
    """Make `method=name` available to this process and to the local agents that it starts."""
    _METHODS.register(name, method)


def register_combiner(name: str, rule: "Combiner") -> None:
    """Make `combine=name` available to this process and to the local agents that it starts."""
    _COMBINERS.register(name, rule)


def registered() -> Registered:
    """What this process registered, for `adopt` in a child process. cloudpickle can carry it."""
    return {table.group: dict(table.registered) for table in (_METHODS, _COMBINERS)}


def adopt(plugins: Registered) -> None:
    """Register what `registered` returned in the parent process."""
    for table in (_METHODS, _COMBINERS):
        table.registered.update(plugins[table.group])


def find_combiner(name: str) -> "Combiner":
    rule: Combiner = _COMBINERS.find(name)
    return rule


def refuse(settings: Learning, *names: str) -> None:
    """Raise `SettingsError` if any of these settings is on: the method would ignore it."""
    for name in names:
        if getattr(settings, name):
            raise SettingsError(
                f"the {settings.method} method does not support {name.replace('_', '-')}: "
                "leave it out, or use the covariance method"
            )


def check_names(settings: Learning) -> None:
    """Raise `SettingsError` if the settings name code that is not installed, or ask of their
    method what it cannot do."""
    method = _METHODS.find(settings.method)
    if settings.combine not in _COMBINERS.built_in:
        find_combiner(settings.combine)
    if check_settings := getattr(method, "check_settings", None):
        check_settings(settings)


def find_method(settings: Learning) -> Method:
    method: Method = _METHODS.find(settings.method)
    return method


def make_learner(settings: Learning, feature_names: Sequence[str]) -> Learner:
    check_names(settings)
    learner = find_method(settings)(settings, feature_names)
    if learner.conserves and settings.block_rows * len(feature_names) > BLOCK_CELLS_MAX:
        raise SettingsError(
            f"a block of {settings.block_rows:,} rows of {len(feature_names):,} features is past "
            f"the limit of {BLOCK_CELLS_MAX:,} cells: lower --block"
        )
    return learner
