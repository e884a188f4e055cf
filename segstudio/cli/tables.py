"""Printing tables to standard output. Lines are never wrapped or truncated, so that they can be piped."""

from collections.abc import Sequence


def print_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print `rows` under `headers`, with text left-aligned, numbers right-aligned and floats to three decimals.

    `rows` must not be empty: its first row determines each column's alignment.
    """
    is_text_column = [isinstance(cell, str) for cell in rows[0]]
    lines = [headers, *([f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, is_text_column, strict=True)
        print(
            "  ".join(
                cell.ljust(width) if is_left_aligned else cell.rjust(width) for cell, width, is_left_aligned in cells
            ).rstrip()
        )
