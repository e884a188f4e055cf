"""Keeping the generated parts of an edited caption up to date."""

import re
from typing import NamedTuple

_NUMBER_PATTERN = re.compile(r"-?\d+(?:[.,]\d+)*")
_DECIMAL_PATTERN = re.compile(r"-?\d+\.\d+")


class CaptionEdit(NamedTuple):
    """The `text` that the user made of a caption whose generated text was `original_text`."""

    original_text: str
    text: str

    def apply_to(self, generated_text: str) -> str:
        """Return `text` with the changes from `original_text` to `generated_text`, such as another truth's scores.

        A generated line is replaced wherever it still occurs, and so is a decimal number in a line that was reworded.
        """
        old_lines, new_lines = self.original_text.split("\n"), generated_text.split("\n")
        added_lines = {_NUMBER_PATTERN.sub("0", line): line for line in new_lines if line not in old_lines}
        replacements: dict[str, str] = {}
        for old_line in (line for line in old_lines if line and line not in new_lines):
            replacements[old_line] = new_line = added_lines.pop(_NUMBER_PATTERN.sub("0", old_line), "")
            old_numbers, new_numbers = (_DECIMAL_PATTERN.findall(line) for line in (old_line, new_line))
            replacements |= zip(old_numbers, new_numbers or ["?"] * len(old_numbers), strict=False)
        alternatives = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
        pattern = re.compile(rf"(?<![\d.])(?:{alternatives})(?!\d)")
        lines = [
            pattern.sub(lambda match: replacements[match[0]], line) if replacements else line
            for line in self.text.split("\n")
            if replacements.get(line) != ""
        ]
        return "\n".join([*lines, *added_lines.values()])
