"""What to take from each record of a table: the guessed roles, overruled by the user's options."""

import difflib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

from grassroots.core.columns import fold, listing, locate, quote, rejoined, suggestion
from grassroots.core.errors import DataError
from grassroots.core.limits import FEATURES_MAX, NAME_CHARS_MAX
from grassroots.core.settings.reading import Reading
from grassroots.streams.tables import roles as guessing
from grassroots.streams.tables.cells import Cells
from grassroots.streams.tables.clock import falls
from grassroots.streams.tables.notation import ANY_UNIT, CLOCK, Notation, is_number, split_unit
from grassroots.streams.tables.shape import find_long, key_rank

ENCODING_HINT = "give its --encoding, such as cp1252 or utf-16"
_TYPO_LIKENESS = 0.75
"""One wrong letter in four."""
_TAG_OPTIONS = {"labels": "--labels", "modes": "--mode-column", "groups": "--by"}
_LEFT_OUT = {"text": "text", "time": "time", "counter": "row numbers", "id": "ids"}
_LEFT_OUT |= {"ignored": "asked"} | {tag: f"the {tag}" for tag in _TAG_OPTIONS}
_DATE_PARTS = {"year": "{}", "month": "-{:0>2}", "day": "-{:0>2}", "doy": "-{:0>3}"}
_DATE_PARTS |= {"hour": " {:0>2}", "minute": ":{:0>2}", "hhmm": " {:0>4}", "second": ":{:0>2}"}


class Schema:
    """Each column's name and role. All that is chosen from them is given by position."""

    def __init__(
        self,
        first: Cells,
        sample: guessing.Sample,
        known: Mapping[str, str],
        reading: Reading,
        notation: Notation,
    ) -> None:
        """`known` has the roles that need no guess. An empty `sample` is of a bare matrix."""
        self.header = header = first.names
        self.is_open, self._is_wide = first.is_open, first.is_wide
        if header is not None and all(name == str(index) for index, name in enumerate(header)):
            header = None  # What pandas calls columns that have no names.
        self.sample, self._reading = sample, reading
        self.roles = guessing.guess_roles(header, sample, {**known, **first.roles}, notation)
        self.names = guessing.column_names(header, self.roles)
        self.judged = dict(zip(header or (), self.roles, strict=False))
        self._options = self._named_by_options()
        self.absent = {
            option: [name for name in wanted if not self._find([name])]
            for option, wanted in self._options.items()
        }
        """By the option, what it names that is not a column."""
        self._overrule()
        self.times, self.time_format = self._choose_time()
        keys = self._having("key")
        main = min(keys, key=lambda index: key_rank(self.names[index]), default=None)
        self.keys = sorted(keys, key=lambda index: index == main)
        """The last of them says what was measured."""
        self.tags = {role: i for i, role in enumerate(self.roles) if role in _TAG_OPTIONS}
        self.sensors = self._having("value") or self._having("sensor", "empty")
        if reading.columns and not self.keys:
            asked = dict.fromkeys(self._find(self._options["--columns"]))
            self.sensors = [i for i in asked if self.roles[i] not in ("ignored", *self.tags)]
        self.columns = tuple(self.names[index] for index in self.sensors)
        left_out = () if self.keys else self._having("text", "id")
        self.texts = tuple(self.names[index] for index in left_out)
        texts = [] if reading.columns or self.keys else self._having("text", "padding")
        texts = [index for index in texts if not guessing.is_annotation_name(self.names[index])]
        few = [index for index in texts if len({*sample[index]}) <= 2]
        self.watched = [index for index in few if not any(map(is_number, sample[index]))]
        """Text that only repeats a word or two, as a sensor does that starts out idle."""
        self.units = {i: unit for i in self.sensors if sample[i] and (unit := self._unit(i))}
        notation.settle(chain.from_iterable(zip_longest(*(sample[i] for i in self.sensors))))

    def _named_by_options(self) -> dict[str, list[str]]:
        reading = self._reading
        named = {"--time-column": [reading.time_column] if reading.time_column else []}
        named |= {_TAG_OPTIONS[tag]: [name] for tag, name in reading.tags.items()}
        lists = {"--columns": reading.columns, "--exclude": reading.exclude}
        named |= {option: rejoined(pieces, self.names) for option, pieces in lists.items()}
        return named | {"--roles": list(reading.given_roles)}

    def _find(self, wanted: Sequence[str]) -> list[int]:
        found = locate(self.names, wanted) if wanted else []
        return [index for index in found if index is not None]

    def _having(self, *roles: str) -> list[int]:
        return [index for index, role in enumerate(self.roles) if role in roles]

    def _overrule(self) -> None:
        options, roles = self._options, self.roles
        given = [([name], role) for name, role in self._reading.given_roles.items()]
        given += [(options["--time-column"], "time"), (options["--exclude"], "ignored")]
        given += [(options[_TAG_OPTIONS[tag]], tag) for tag in self._reading.tags]
        for wanted, role in given:
            for index in self._find(wanted):
                roles[index] = role
        is_asked_wide = "sensor" in self._reading.given_roles.values()
        is_wide = self._is_wide or is_asked_wide or self._find(options["--columns"])
        long = {} if is_wide else find_long(self.names, roles, self.sample)
        for index, role in enumerate(roles):
            is_spare = role in (("sensor", "empty") if long else ("key", "value"))
            roles[index] = long.get(index, role if not is_spare else "text" if long else "sensor")

    def _choose_time(self) -> tuple[list[int], str]:
        """The columns that tell the time together, and how to join them."""
        given = [n for n, role in self._reading.given_roles.items() if role == "time"]
        found = self._find(self._options["--time-column"] or given) or self._having("time")
        parts = {p: i for p, i in guessing.calendar(self.names, self.sample).items() if i in found}
        whole = [index for index in found if index not in parts.values()]
        first = {index: next(filter(None, self.sample[index]), "") for index in whole}
        clocks = [index for index in whole if CLOCK.fullmatch(first[index])][:1]
        if len(parts) > 1 and len(clocks) == len(whole):
            if clocks:
                parts = {part: index for part, index in parts.items() if part not in "hour minute"}
            ending = " {}" if clocks else ":00" * (list(parts)[-1] == "hour")
            form = "".join(_DATE_PARTS[part] for part in parts).lstrip("- ")
            return [*parts.values(), *clocks], form + ending
        dates = [index for index in whole if index not in clocks] or clocks or found
        # The start of a query stands still, and a date says more than the seconds since one.
        counts = {index: len({*self.sample[index]}) for index in dates}
        moving = [index for index in dates if 2 * counts[index] > max(counts.values())] or dates
        chosen = [index for index in moving if ":" in first.get(index, "")][:1] or moving[:1]
        if chosen and not any(":" in cell for cell in self.sample[chosen[0]]):
            chosen += clocks
        zone = chosen and re.search(r"(?:GMT|UTC) ?([-+]\d\d:?\d\d)", self.names[chosen[-1]])
        return chosen, " ".join(["{}"] * len(chosen) + ([zone[1]] if zone else []))

    def _unit(self, index: int) -> str | None:
        cells = [cell for cell in self.sample[index] if cell]
        if self.keys or all(map(is_number, cells[:3])):
            return ANY_UNIT if self.keys else None
        units = Counter(split_unit(cell)[1] for cell in cells if re.search(r"\d", cell))
        unit = max(units, key=units.__getitem__, default=None)
        # Beside bare numbers, K is thousands.
        return None if units[""] and unit in ("k", "K", "M") else unit

    def check(self, origin: str, may_lack: Sequence[str]) -> None:
        """Raises `DataError`. What the options in `may_lack` name can still come later."""
        for option, absent in self.absent.items():
            # Labels and what is excluded may be missing from some files of a fleet.
            if absent and option not in ("--labels", "--exclude", *may_lack):
                names, hint = listing(absent), suggestion(absent[0], self.names)
                raise DataError(f"{origin} has no column {names}, named in {option} ({hint})")
        self._check_exclude(origin)
        if not self.sensors:
            raise DataError(f"{origin} has no numeric column to use among {listing(self.names)}")
        if (width := len(self.sensors)) > FEATURES_MAX:
            raise DataError(f"{origin} has {width:,} columns, and the limit is {FEATURES_MAX:,}")
        count = Counter(self.names)
        for name in (self.names[index] for index in (*self.sensors, *self.tags.values())):
            if (copies := count[name]) > 1:
                raise DataError(f"{origin} has {copies} columns named {quote(name)}: rename them")
            if len(name) > NAME_CHARS_MAX:
                raise DataError(f"{origin}: {quote(name)} is over {NAME_CHARS_MAX} characters long")
            if not name.isprintable() and re.search("[\udc80-\udcff]", name):
                raise DataError(f"{origin}: the name {quote(name)} is not text: {ENCODING_HINT}")

    def _check_exclude(self, origin: str) -> None:
        names = (self.names[index] for index, role in enumerate(self.roles) if role != "ignored")
        kept = {fold(name): name for name in names} if self.absent["--exclude"] else {}
        for name in self.absent["--exclude"]:
            close = difflib.get_close_matches(fold(name), kept, n=1, cutoff=_TYPO_LIKENESS)
            # So are `label` for `fault_label`, and `a b` for the two columns `a` and `b`.
            words = {*guessing.words(fold(name)).split()}
            close += [key for key in kept if words and words <= {*guessing.words(key).split()}]
            close += [key for key in re.split(r"[ ;]+", fold(name)) if key in kept]
            if close:
                raise DataError(
                    f"{origin} has no column {listing([name])}, named in --exclude (did you mean "
                    f"{listing([kept[close[0]]])}? If not, choose the columns with --columns)"
                )

    @property
    def notes(self) -> list[str]:
        """The schema in words."""
        names, used, asked = self.names, {*self.sensors}, self._reading.columns
        if self.keys:
            keys, others = self._having("key"), self._having(*_LEFT_OUT.keys() - self.tags)
            rest = listing(names[index] for index in others if index not in self.times)
            return [
                f"a long table: sensors are named by {listing(names[i] for i in keys)}, and their "
                f"readings are in {listing(self.columns)}" + (rest and f"; left out: {rest}")
            ]
        said = {
            f"left out as {reason}": [names[i] for i in self._having(role) if i not in used]
            for role, reason in _LEFT_OUT.items()
            if role in self.tags or not asked
        }
        said["units taken off"] = [f"{names[i]} ({unit})" for i, unit in self.units.items()]
        empty = [names[index] for index in self._having("empty") if index in used]
        said["kept, though empty in the first rows"] = empty + self.absent["--columns"]
        stamps = [(names[index], self.sample[index]) for index in self.times[:1]]
        said["newest first, and read in that order"] = [n for n, cells in stamps if falls(cells)]
        said["--exclude names what is not a column"] = self.absent["--exclude"]
        return [f"{what}: {listing(which)}" for what, which in said.items() if which]

    @property
    def no_labels(self) -> str | None:
        """Why there are no labels, though they were asked for."""
        if self.keys or not (absent := self.absent.get("--labels")):
            return None
        hint = suggestion(absent[0], self.names)
        return f"--labels names what is not a column: {listing(absent)} ({hint})"
