"""Normalising the names that data sets give to their splits."""

import re

_SPLIT_NAME_PATTERN = re.compile(r"(train|val|test)(?:ing|id|idation)?(?:\d{4})?")


def parse_split_name(name: str, allow_suffix: bool = False) -> str:
    """Return "train", "val" or "test" for a `name` such as "Train", "valid" or "test2017", and otherwise "".

    `allow_suffix` also accepts "trainval" or "test-dev". It is for a `name` that is known to identify a split, since
    a directory named "valves" would match too.
    """
    match = (_SPLIT_NAME_PATTERN.match if allow_suffix else _SPLIT_NAME_PATTERN.fullmatch)(name.casefold())
    return match[1] if match else ""
