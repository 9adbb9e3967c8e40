"""Whether a table is long: whether each line is one reading of one sensor.

It is if one thing is measured on each line, and other columns say what. The first lines show that
by repeating their times, or else only the names can, as when a file lists one sensor after another.
"""

from collections.abc import Sequence

from grassroots.streams.limits import EVIDENCE_ROWS
from grassroots.streams.tables.roles import Sample, any_word, are_paths, is_annotation_name, words

_WIDTH_MAX = 200
"""Of a long table, whose other columns only describe a reading."""
_VALUE = any_word(r"\w*value \w*wert val ^v$ valeur valor ^state$ ^reading$ ^result$ ^avg$ ^mean$")
_SUMMARY = any_word("^min$ ^max$ ^minimum$ ^maximum$ ^count$ ^sum$ ^std$")
_SURE_KEYS = "^field$ entity tag~?name var~?name variable series parameter metric measure"
_OTHER_KEYS = "tag(?:id|path|index)? param signal channel topic (?:data)?point item(?:id)? "
_OTHER_KEYS += "register key quantity type sensor(?:id)? name measurement id$"
_KEYS = [any_word(word) for word in f"{_SURE_KEYS} {_OTHER_KEYS}".split()]
_OWNER = any_word("host device site location room node machine station instance address region")


def key_rank(name: str) -> int:
    """The lower, the likelier that a column of this name says what was measured."""
    return next((rank for rank, key in enumerate(_KEYS) if key.search(words(name))), len(_KEYS))


def is_value_name(name: str) -> bool:
    return bool(_VALUE.search(words(name)))


def find_long(names: Sequence[str], roles: Sequence[str], sample: Sample) -> dict[int, str]:
    """The roles `key` and `value` of a long table's columns, and none for any other table."""
    if len(names) > _WIDTH_MAX or not any(sample) or not (values := _values(names, roles)):
        return {}
    kinds = {i: role for i, role in enumerate(roles) if i not in values}
    times = _tuples(sample, [index for index, role in kinds.items() if role == "time"])
    keys = [index for index, role in kinds.items() if role == "key"]
    if not (is_given := bool(keys)):
        unnamed = [index for index in kinds if names[index] == f"column {index + 1}"]
        paths = [i for i in unnamed if kinds[i] == "text" and are_paths(sample[i])]
        keys = sorted({*paths, *_keys(names, kinds, sample, times)})
        is_given = bool(paths) and "time" in roles
    groups, rank = _tuples(sample, keys), min(map(key_rank, (names[i] for i in keys)), default=0)
    is_sure = rank < len(_SURE_KEYS.split()) and is_value_name(names[values[0]])
    for index in (index for index, role in kinds.items() if role == "sensor" and index not in keys):
        # What else is measured on the same line shows the key to be a machine's name.
        varies = len({*zip(groups, sample[index], strict=False)}) > len({*groups})
        is_aside = is_annotation_name(names[index]) or _SUMMARY.search(words(names[index]))
        if (varies or len({*groups}) == len(groups)) and not (is_given or is_sure or is_aside):
            return {}
    is_named, has_time = rank < len(_KEYS), "time" in kinds.values()
    is_owned = any(_OWNER.search(words(names[index])) for index in keys)
    is_text = all(kinds[index] != "sensor" for index in keys) and len(times) >= EVIDENCE_ROWS
    pairs = len({*zip(times, groups, strict=True)})
    signs = (
        has_time and pairs > len({*times}) * (1.05 if pairs == len(times) else 1.5),
        is_value_name(names[values[0]]) and (has_time or is_named),
        (is_named or is_owned) and has_time and is_text,
    )
    is_long = keys and (is_given or any(signs))
    return dict.fromkeys(keys, "key") | dict.fromkeys(values, "value") if is_long else {}


def _tuples(sample: Sample, indices: Sequence[int]) -> list[tuple[str, ...]]:
    return [tuple(sample[index][row] for index in indices) for row in range(len(sample[0]))]


def _values(names: Sequence[str], roles: Sequence[str]) -> list[int]:
    """There are several where a historian keeps whole numbers and fractions apart."""
    named = [index for index, name in enumerate(names) if is_value_name(name)]
    sensors = [i for i, role in enumerate(roles) if role == "sensor"]
    plain = [index for index in sensors if not is_annotation_name(names[index])]
    numeric = [i for i in named if roles[i] == "sensor"]
    choices = (
        [index for index, role in enumerate(roles) if role == "value"],
        numeric and numeric + [i for i in named if roles[i] == "empty"],
        plain if len(plain) == 1 else [],
        # The first sensor of an export may be a switch, a counter or a date.
        [i for i in named if roles[i] in ("text", "empty", "counter", "time") and not plain][-1:],
    )
    return next(filter(None, choices), [])


def _keys(
    names: Sequence[str], kinds: dict[int, str], sample: Sample, times: Sequence[object]
) -> list[int]:
    texts = [index for index, role in kinds.items() if role in ("text", "id")]
    few = [i for i in kinds if len({*sample[i]}) <= max(EVIDENCE_ROWS, len(times) / 2)]
    wholes = [i for i in few if kinds[i] == "sensor" and all(map(str.isalnum, sample[i]))]
    plain = [index for index in texts if not is_annotation_name(names[index])]
    keys = [i for i in plain if key_rank(names[i]) < len(_KEYS) - (i not in few)]
    keys = keys or [i for i in wholes if key_rank(names[i]) < len(_KEYS)]
    keys = keys or [i for i in plain if i in few]
    keys += [index for index in plain if _OWNER.search(words(names[index])) and index not in keys]

    def repeats(indices: Sequence[int]) -> int:
        return len(times) - len({*zip(times, _tuples(sample, indices), strict=True)})

    # Whatever it is called, a column is a key if the readings of one time differ by it.
    for index in (*plain, *texts, *wholes) if len({*times}) > 1 else ():
        is_needed = repeats(keys) > len(times) / 4 and repeats([*keys, index]) < repeats(keys) / 10
        keys += [index] * (is_needed and (index in few or not keys))
    return sorted(keys)
