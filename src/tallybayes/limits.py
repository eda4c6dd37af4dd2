"""The largest inputs accepted. Past these, a call refuses before it allocates."""

CELL_BYTES = 128 << 20
COLUMNS = 100_000  # Named columns; a matrix may be as wide as MATRIX_WIDTH.
MATRIX_WIDTH = 2**31 - 1
CLASSES = 100_000
NESTING = 64
IMAGE_PIXELS = 80_000_000
