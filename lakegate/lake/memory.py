"""Gives freed memory back to the system between the steps of a load."""

import pyarrow as pa


def release_memory() -> None:
    """Arrow and numpy keep what they have freed, where the next step's library cannot use it."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
