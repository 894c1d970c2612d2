"""The size limits above which a file is refused. docs/formats.md lists these values."""

MAX_PAGES = 10_000
MAX_OCR_PAGES = 300
MAX_PIXELS = 120_000_000
MAX_CELLS = 20_000_000
MAX_MEMBERS = 5_000
MAX_DEPTH = 5
MAX_UNPACKED_BYTES = 500_000_000
MAX_CHARACTERS = 100_000_000
