"""Methods and combination rules by name.

Settings, which may come from the network, only ever pick from these tables: what is built in,
what this process registered, and what installed packages declare as entry points.
"""

import difflib
import functools
import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from grassroots.core.errors import SettingsError
from grassroots.core.limits import BLOCK_CELLS_MAX
from grassroots.core.settings.learning import Learning
from grassroots.learning.combiner import Combiner
from grassroots.learning.learner import Learner
from grassroots.learning.options import Options

Method: TypeAlias = Callable[[Learning, Sequence[str]], Learner]
"""Makes a learner from the settings and the feature names: a `Learner` class or a `Diffusion`.
If it has a `check_settings(settings)`, that runs before any agent starts."""
Registered: TypeAlias = Mapping[str, Mapping[str, Any]]


def _has_options(code: object) -> bool:
    return isinstance(code, type) and issubclass(code, Options)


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

    def option_names(self, name: str) -> set[str]:
        code = self.find(name)
        return set(code.model_fields) if _has_options(code) else set()

    def build(self, name: str, options: Mapping[str, Any]) -> Any:
        """The code of this name, with those of the options that are its own."""
        if not _has_options(code := self.find(name)):
            return code
        try:
            chosen = code.parse({k: v for k, v in options.items() if k in code.model_fields})
        except SettingsError as error:
            raise SettingsError(f"in the options of {name}, {error}") from None
        return chosen.build()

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
        "deepca": "grassroots.learning.tracking.deepca:DeEPCA",
        "tracking": "grassroots.learning.tracking.subspace:SubspaceTracker",
        "mixture": "grassroots.learning.mixture.learner:MixtureOptions",
    },
)
# The built-in methods that use no rule.
_OWN_COMBINATION = {"covariance", "drsgd", "deepca", "tracking", "mixture"}
_COMBINERS = _Table(
    "combine",
    "grassroots.combiners",
    {
        "frechet": "grassroots.learning.diffusion.combining:Frechet",
        "chordal": "grassroots.learning.diffusion.combining:chordal",
        "step": "grassroots.learning.diffusion.combining:step",
        "median": "grassroots.learning.diffusion.robust:Median",
        "trimmed": "grassroots.learning.diffusion.robust:Trimmed",
    },
)


def register_method(name: str, method: Method | type[Options]) -> None:
    """Make `method=name` available to this process and to the local agents that it starts."""
    _METHODS.register(name, method)


def register_combiner(name: str, rule: Combiner | type[Options]) -> None:
    """Make `combine=name` available to this process and to the local agents that it starts."""
    _COMBINERS.register(name, rule)


def registered() -> Registered:
    """What this process registered, for `adopt` in a child process. cloudpickle can carry it."""
    return {table.group: dict(table.registered) for table in (_METHODS, _COMBINERS)}


def adopt(plugins: Registered) -> None:
    """Register what `registered` returned in the parent process."""
    for table in (_METHODS, _COMBINERS):
        table.registered.update(plugins[table.group])


def find_combiner(name: str, options: Mapping[str, Any] | None = None) -> Combiner:
    rule: Combiner = _COMBINERS.build(name, options or {})
    return rule


def option_names(method: str, combine: str | None = None) -> set[str]:
    """The keys that `options` may have under this method, and this rule if one is given."""
    if combine is None or method in _OWN_COMBINATION:
        return _METHODS.option_names(method)
    return _METHODS.option_names(method) | _COMBINERS.option_names(combine)


def refuse(settings: Learning, *names: str) -> None:
    """Raise `SettingsError` if any of these settings is on: the method would ignore it."""
    for name in names:
        if getattr(settings, name):
            raise SettingsError(
                f"the {settings.method} method does not support {name.replace('_', '-')}: "
                "leave it out, or use the covariance method"
            )


def refuse_rule(settings: Learning) -> None:
    """Raise `SettingsError` if the settings choose or tune a rule: the method would ignore it."""
    is_tuned = settings.options.keys() - _METHODS.option_names(settings.method)
    if is_tuned or settings.combine != Learning.model_fields["combine"].default:
        raise SettingsError(
            f"{settings.method} has its own way to combine: leave out combine and its options"
        )


def check_names(settings: Learning) -> None:
    """Raise `SettingsError` if the settings name code that is not installed, or ask of their
    method what it cannot do."""
    _check_option_names(settings)
    method: object = find_method(settings)
    if settings.method not in _OWN_COMBINATION:
        find_combiner(settings.combine, settings.options)
    else:
        refuse_rule(settings)
    method = method.func if isinstance(method, functools.partial) else method
    if check_settings := getattr(method, "check_settings", None):
        check_settings(settings)


def _check_option_names(settings: Learning) -> None:
    known = sorted(option_names(settings.method, settings.combine))
    if unknown := sorted(settings.options.keys() - known):
        close = difflib.get_close_matches(unknown[0], known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(known) or 'none'}"
        problem = f"has no option {unknown[0]} ({hint})".replace("_", "-")
        rule = f" with {settings.combine}" if "combine" in settings.model_fields_set else ""
        raise SettingsError(f"options: {settings.method}{rule} {problem}")


def find_method(settings: Learning) -> Method:
    method: Method = _METHODS.build(settings.method, settings.options)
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
