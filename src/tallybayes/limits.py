"""The largest inputs accepted. Past these, a call refuses before it allocates."""

CELL_BYTES = 128 << 20
COLUMNS = 100_000  # Named columns; a matrix may be as wide as MATRIX_WIDTH.
MATRIX_WIDTH = 2**31 - 1
VECTOR_WIDTH = 4096
REMEMBERED_ROWS = 1_000_000
CLASSES = 100_000
NESTING = 64  # Levels of lists and objects within each other.
IMAGE_PIXELS = 80_000_000

# Mail is never refused. What lies past these limits in a message is left unread.
MAIL_BYTES = 8 << 20
MAIL_LINES = 120_000  # A little more than MAIL_BYTES of base64 has.
MAIL_PARTS = 1000
MAIL_NESTING = 16  # Deeper parts are read as plain text.
MAIL_CHARACTERS = 500_000  # Of all its text parts together, HTML tags included.
