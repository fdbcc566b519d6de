"""Recognizes the conventional names of an edge list's endpoint columns."""

import re

from partgcl.data.tabular.table import normalize_column_name

ColumnPair = tuple[int, int]
"""The indices of the source column and the target column."""

_PAIRS = (
    "source-target src-dst src-dest src-tgt src-trg source-destination origin-destination from-to sender-receiver "
    "sender-recipient follower-followee follower-followed citing-cited startnode-endnode startid-endid"
)
_THREE_COLUMN_PAIRS = " start-end head-tail parent-child row-col u-v i-j"  # elsewhere these may name features
_AFFIX_PATTERN = r"^(node|vertex)(?=[a-z]{2})|(?<=[a-z])(node|vertex|user)?(id|name)?$"


def find_conventional_pair(header: list[str]) -> ColumnPair | None:
    """Return two columns with names such as ``from`` and ``to``, if there are any."""
    names = [normalize_column_name(re.sub(r"\(.*\)$|(?<=\w):\w+$", "", name)) for name in header]
    stems = [re.sub(_AFFIX_PATTERN, "", name) for name in names]
    for pair in (_PAIRS + _THREE_COLUMN_PAIRS * (len(names) <= 3)).split():
        source, target = pair.split("-")
        for candidates in (names, stems):
            if source in candidates and target in candidates:
                return candidates.index(source), candidates.index(target)
    return None


def is_prefixed_pair(source_name: str, target_name: str) -> bool:
    """Return whether the names are a conventional pair before a common word, as in ``from_city`` and ``to_city``."""
    source, target = [re.split(r"[\s_.-]", name.lower(), maxsplit=1) for name in (source_name, target_name)]
    return source[1:] == target[1:] and find_conventional_pair([source[0], target[0]]) == (0, 1)


def find_numbered_pair(header: list[str]) -> ColumnPair | None:
    """Return the first columns ``STEM1`` and ``STEM2``, or ``STEMa`` and ``STEMb``, that have no third."""
    names = [normalize_column_name(name) for name in header]
    name_set = set(names)
    for index, name in enumerate(names):
        match = re.fullmatch(r"(\D{2,})([1a])(id|name)?", name)
        if match:
            stem, ordinal, suffix = match.groups(default="")
            second, third = [stem + chr(ord(ordinal) + step) + suffix for step in (1, 2)]
            if second in name_set and third not in name_set:
                return index, names.index(second)
    return None
