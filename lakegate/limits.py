"""The stated limits. Input past one is refused quickly; docs/reference/limits.md lists them."""

MAX_RECORD_BYTES = 128 * 2**20
MAX_COLUMNS = 20_000
MAX_NESTING = 40
MAX_EXPANSION = 2_000
"""How many times its own size an archive may unpack to, once past `FREE_EXPANSION_BYTES`."""
FREE_EXPANSION_BYTES = 256 * 2**20
MAX_ARCHIVE_MEMBERS = 1_000_000
MAX_PARTITIONS = 50_000
MAX_SHEET_CELLS = 50_000_000
"""Rows times columns of the rectangle around a sheet's values, summed over the sheets that are in memory together."""
MAX_CELLS_PER_BYTE = 10
"""How many such cells a workbook may have for each byte of its file, once past `FREE_SHEET_CELLS`."""
FREE_SHEET_CELLS = 20_000_000
MAX_ODS_ROWS = 2**20
MAX_ODS_COLUMNS = 2**14
MAX_WORKBOOK_BYTES = 4 * 2**30
"""Unpacked, and likewise the text of its cells once repeats are spelled out."""
MAX_WORKBOOK_EXPANSION = 100
"""As `MAX_EXPANSION`, but lower, since a workbook is unpacked into memory."""

MAX_UPLOAD_BYTES = 500 * 2**20

MAX_FAULTS_OF_A_FILE = 10_000
"""How many faults of one kind are listed for a refused file. All are counted."""
MAX_FAULTS = 200_000
"""The same for all of a load's files. Past this, each further file has its first few listed."""
