"""Profiles: Python modules whose mappers turn the records of a corpus into rows of several tables."""
