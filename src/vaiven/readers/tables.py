"""Rows of text as a Markdown table."""


def format_table(rows: list[list[str]]) -> list[str]:
    """Format `rows` with the first as the header. Later rows may be shorter, as Markdown allows."""
    if not rows:
        return []
    column_count = max(map(len, rows))
    header = rows[0] + [""] * (column_count - len(rows[0]))
    rows = [header, *rows[1:]]
    lines = [f"| {line} |" for line in map(" | ".join, rows)]
    # One scan of the whole table is much faster than one scan per row.
    table_text = "".join(lines)
    if "\n" in table_text or table_text.count("|") != sum(map(len, rows)) + len(rows):
        lines = list(map(_format_escaped_row, rows))
    lines.insert(1, "|" + "---|" * column_count)
    return lines


def _format_escaped_row(cells: list[str]) -> str:
    line = " | ".join(cells)
    if line.count("|") >= len(cells):
        line = " | ".join(cell.replace("|", "\\|") for cell in cells)
    if "\n" in line:
        line = line.replace("\r", "").replace("\n", "<br>")
    return f"| {line} |"
