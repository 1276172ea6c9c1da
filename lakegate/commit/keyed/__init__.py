"""Rows that have a key: merges, change files, snapshots and their history."""
