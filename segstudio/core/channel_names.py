"""Unique channel names, and the lookup of the channels that a value of the parameter `channels` names."""

import re
from collections.abc import Sequence

RGB_NAMES = ("Red", "Green", "Blue")


def create_unique_names(stored_names: Sequence[str]) -> tuple[str, ...]:
    """Return `stored_names` as printable single lines that differ in more than case.

    An empty name becomes "Channel N", and a repeated name gains the suffix " (N)", where N is the channel's number.
    """
    names: dict[str, str] = {}
    for number, stored_name in enumerate(stored_names, 1):
        printable_name = "".join(character if character.isprintable() else " " for character in stored_name)
        name = " ".join(printable_name.split()) or f"Channel {number}"
        while name.casefold() in names:
            name += f" ({number})"
        names[name.casefold()] = name
    return tuple(names.values())


def split_channels(channels: str, names: Sequence[str] = ()) -> list[str]:
    """Split `channels` at plus signs and commas, except those within one of `names`, such as "CD3+"."""
    alternatives = [*map(re.escape, sorted(names, key=len, reverse=True)), "[^+,]+?"]
    return re.findall(rf"\s*({'|'.join(alternatives)})\s*(?:[+,]|\Z)", channels, re.IGNORECASE)


def find_channel_index(channel: str, names: Sequence[str]) -> int | None:
    """Return the index in `names` of `channel`, a number from 1 or a name in any case, or None if it is absent."""
    numbers = [str(number) for number in range(1, len(names) + 1)]
    for candidates in (numbers, [name.casefold() for name in names]):
        if channel.casefold() in candidates:
            return candidates.index(channel.casefold())
    return None


def format_channels(indices: Sequence[int], names: Sequence[str]) -> str:
    """Return the value of `channels` that selects `indices`: their `names`, or their numbers if those are ambiguous."""
    text = "+".join(names[index] for index in indices)
    has_only_words = all(any(map(str.isalpha, part)) for part in split_channels(text) or [text])
    if has_only_words and [find_channel_index(part, names) for part in split_channels(text, names)] == list(indices):
        return text
    return "+".join(str(index + 1) for index in indices)
