"""Resource limits for reading untrusted files. docs/formats.md lists them."""

MB = 1 << 20

MAX_TEXT_BYTES = 128 * MB  # a text file, an HTML page, a mail message, a line of a table
MAX_FILE_BYTES = 1024 * MB  # formats that are not streamed: PDF, office files, JSON arrays

# The decompression budget of a file is the larger of a constant and a multiple of its size.
MIN_DECOMPRESSION_BUDGET = 128 * MB
MAX_COMPRESSION_RATIO = 250

MAX_MEMBER_COUNT = 1_000_000  # for one file, including the members of nested archives
MAX_ARCHIVE_DEPTH = 4  # of nested archives and attachments
MAX_LISTED_BAD_ROWS = 20  # for one file; further malformed rows are only counted

MAX_PARSER_MEMORY_BYTES = 4096 * MB
# The timeout for one document is the base timeout plus its size divided by the rate.
BASE_PARSER_TIMEOUT_SECONDS = 30.0
MIN_PARSER_BYTES_PER_SECOND = 100_000
MAX_PARSER_TIMEOUT_SECONDS = 600.0
MAX_PARSER_RESTARTS = 5  # for the members of one archive or mailbox

# OCR has its own timeout, during which that of the parser is suspended.
OCR_PAGE_TIMEOUT_SECONDS = 300.0
MAX_OCR_PIXELS, MAX_OCR_SIDE_PIXELS = 36_000_000, 30_000  # a larger page is scaled down
