"""Names that are short enough for a plot, and can still be told apart."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

# A number, a word in any case, or one other character. Separators go with the word before.
_WORD = re.compile(r"(?:\d+|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|.)[\W_]*", re.DOTALL)
# Names that clash get this many more characters at a time: about one short word.
_GROWTH = 4


@lru_cache(maxsize=8)
def abbreviate(names: tuple[str, ...], length: int) -> tuple[str, ...]:
    """Long names lose the words that most others have too. Any that would then be the same as
    another get more than `length` characters."""
    words = [_WORD.findall(name) for name in names]
    counts = Counter(word for name in words for word in set(name))
    labels, unsettled = list(names), list(range(len(names)))
    while unsettled:
        for k in unsettled:
            labels[k] = _cut(words[k], counts, length)
        uses = Counter(labels)
        unsettled = [k for k, label in enumerate(labels) if uses[label] > 1 and label != names[k]]
        length += _GROWTH
    return tuple(labels)


def _cut(words: list[str], counts: Mapping[str, int], length: int) -> str:
    kept: list[str | None] = list(words)
    label = "".join(words)
    for place in sorted(range(len(words)), key=lambda k: -counts[words[k]])[:-1]:
        if len(label) <= length:
            break
        kept[place] = None
        label = "".join(
            word or ("…" if k == 0 or kept[k - 1] else "") for k, word in enumerate(kept)
        )
    half = length // 2
    return label if len(label) <= length else f"{label[: length - half - 1]}…{label[-half:]}"
