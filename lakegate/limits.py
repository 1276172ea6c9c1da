"""The stated limits. Input past one is refused quickly; docs/formats.md lists them."""

MAX_RECORD_BYTES = 128 * 2**20
MAX_COLUMNS = 20_000
MAX_NESTING = 40
MAX_EXPANSION = 2_000
"""How many times its own size an archive may unpack to, once past `FREE_EXPANSION_BYTES`."""
FREE_EXPANSION_BYTES = 256 * 2**20
MAX_ARCHIVE_MEMBERS = 1_000_000
MAX_PARTITIONS = 50_000
