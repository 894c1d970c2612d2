"""Sorts OCR lines into reading order: prose column by column, anything else row by row."""

from statistics import median
from typing import NamedTuple

_MIN_PROSE_RATIO = 10
"""The minimum median width-to-height ratio of a prose column's lines; table cells have less."""


class TextLine(NamedTuple):
    text: str
    left: float
    top: float
    right: float
    bottom: float

    @property
    def center_y(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def aspect_ratio(self) -> float:
        return (self.right - self.left) / max(self.bottom - self.top, 1)


def join_in_reading_order(lines: list[TextLine]) -> str:
    gutter = _find_gutter(lines)
    if gutter is None:
        return _join_rows(lines)
    texts: list[str] = []
    left_lines: list[TextLine] = []
    right_lines: list[TextLine] = []
    for line in sorted(lines, key=lambda line: line.center_y):
        if line.left < gutter < line.right:
            # A title that spans the gutter ends the columns above it.
            texts += [
                join_in_reading_order(left_lines),
                join_in_reading_order(right_lines),
                line.text,
            ]
            left_lines, right_lines = [], []
        else:
            (left_lines if line.right <= gutter else right_lines).append(line)
    return "\n".join(
        filter(
            None, [*texts, join_in_reading_order(left_lines), join_in_reading_order(right_lines)]
        )
    )


def _find_gutter(lines: list[TextLine]) -> float | None:
    """Return the x coordinate between two prose columns that crosses the fewest `lines`."""
    best_x, min_crossings = None, len(lines) / 4
    for x in sorted({line.left for line in lines}):
        left_ratios = [line.aspect_ratio for line in lines if line.right <= x]
        right_ratios = [line.aspect_ratio for line in lines if line.left >= x]
        crossing_count = len(lines) - len(left_ratios) - len(right_ratios)
        if crossing_count < min_crossings and _is_prose(left_ratios) and _is_prose(right_ratios):
            best_x, min_crossings = x, crossing_count
    return best_x


def _is_prose(aspect_ratios: list[float]) -> bool:
    return len(aspect_ratios) >= 4 and median(aspect_ratios) >= _MIN_PROSE_RATIO


def _join_rows(lines: list[TextLine]) -> str:
    rows: list[list[TextLine]] = []
    for line in sorted(lines, key=lambda line: line.center_y):
        if rows and line.center_y - rows[-1][0].center_y < (line.bottom - line.top) / 2:
            rows[-1].append(line)
        else:
            rows.append([line])
    return "\n".join(
        "  ".join(line.text for line in sorted(row, key=lambda line: line.left)) for row in rows
    )
