"""Renders anydoc's document model as Markdown.\nanydoc's own writer leaves merged cells empty and
puts emphasis markers and escapes inside words."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from vaiven.readers.base import format_placeholder
from vaiven.readers.tables import format_table

_ROMAN_NUMERALS = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc")),
    *((50, "l"), (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)
_MAX_IMAGE_REPEATS = 2
"""An image with more occurrences is a logo or a background."""


class MarkdownRenderer:
    def __init__(
        self, is_icon: Callable[[int], bool], image_texts: Mapping[int, str] | None = None
    ) -> None:
        self.image_counts: Counter[int] = Counter()
        self.has_skipped_images = False
        self.text_length = 0
        self._is_icon = is_icon
        self._in_table = False
        self._image_texts = image_texts or {}
        self._note_numbers: dict[str, int] = {}

    def render_document(self, document: Any) -> str:
        texts = [self._render_blocks(document.blocks)]
        for note in document.notes:
            texts.append(
                f"{self._format_note_marker(note.id)}: {self._render_blocks(note.blocks, ' ')}"
            )
        return "\n\n".join(texts).strip()

    def _render_blocks(self, blocks: list[Any], separator: str = "\n\n") -> str:
        return separator.join(filter(None, map(self._render_block, blocks)))

    def _render_block(self, block: Any) -> str:
        match block.kind:
            case "paragraph":
                return self._render_inlines(block.content).strip()
            case "heading":
                text = self._render_inlines(block.content).strip()
                is_marker = text.startswith("[Slide ")
                return text if is_marker or not text else f"{'#' * block.level} {text}"
            case "list":
                return self._render_list(block.list)
            case "table":
                return self._render_table(block.table)
            case "block_quote":
                return "> " + self._render_blocks(block.blocks, "\n").replace("\n", "\n> ")
            case "code_block":
                return f"```{block.lang or ''}\n{block.text.rstrip()}\n```"
            case "math":
                return f"$${block.text}$$"
        return "---"

    def _render_inlines(self, inlines: list[Any]) -> str:
        text = ""
        for inline in inlines:
            if inline.kind == "text":
                run = inline.text
                self.text_length += len(run)
                # Strikethrough markup is preserved, since it reverses the meaning.
                text += f"~~{run}~~" if inline.style.strike else run
            else:
                text += self._render_inline(inline)
        return text.replace("~~~~", "")

    def _render_inline(self, inline: Any) -> str:
        match inline.kind:
            case "link":
                text, target = self._render_inlines(inline.content), inline.target
                is_plain = target.kind == "anchor" or target.value == text
                return text if is_plain else f"[{text}]({target.value})"
            case "image":
                return self._render_image(inline)
            case "note_ref":
                return self._format_note_marker(inline.note_id)
            case "line_break":
                return "\n"
            case "math":
                return f"${inline.text}$"
            case "checkbox":
                return "[x] " if inline.checked else "[ ] "
        return ""

    def _render_image(self, inline: Any) -> str:
        asset_id, alt_text = inline.source.asset_id, " ".join((inline.alt or "").split())
        if asset_id is not None:
            self.image_counts[asset_id] += 1
            is_icon = self._is_icon(asset_id)
            is_repeated = self.image_counts[asset_id] > _MAX_IMAGE_REPEATS
            if text := self._image_texts.get(asset_id):
                return f"[Picture: {alt_text}]\n{text}\n" if alt_text else f"[Picture]\n{text}\n"
            # In a table, even a check mark icon is a value.
            if not self._in_table and (is_repeated or (is_icon and not alt_text)):
                return ""
            if is_icon:
                return format_placeholder(alt_text)
        self.has_skipped_images = True
        return format_placeholder(alt_text)

    def _format_note_marker(self, note_id: str) -> str:
        return f"[^{self._note_numbers.setdefault(note_id, len(self._note_numbers) + 1)}]"

    def _render_list(self, list_block: Any) -> str:
        lines, style = [], list_block.marker
        for number, item in enumerate(list_block.items, list_block.start):
            marker = item.marker_label or _format_list_marker(style, number)
            text = self._render_blocks(item.blocks, "\n").replace(
                "\n", "\n" + " " * (len(marker) + 1)
            )
            lines.append(f"{marker} {text}")
        return "\n".join(lines)

    def _render_table(self, table: Any) -> str:
        is_layout = table.kind == "layout"
        rows: list[list[str]] = []
        was_in_table, self._in_table = self._in_table, not is_layout
        for slots in table.grid:
            rows.append(row := [])
            for slot in slots:
                if cell := slot.cell:
                    row.append(self._render_blocks(cell.blocks, "\n"))
                else:
                    row.append("" if is_layout else rows[slot.origin_row][slot.origin_col])
        self._in_table = was_in_table
        if is_layout:
            return "\n\n".join(text for row in rows for text in row if text)
        return "\n".join(format_table([row for row in rows if any(row)]))


def _format_list_marker(style: str, number: int) -> str:
    if style == "bullet":
        return "-"
    label = str(number)
    if style.endswith("alpha") and 0 < number < 1000:
        label = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif style.endswith("roman") and 0 < number < 4000:
        label = ""
        for value, text_length in _ROMAN_NUMERALS:
            count, number = divmod(number, value)
            label += text_length * count
    return f"{label.upper() if style.startswith('upper') else label}."
