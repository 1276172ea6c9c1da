"""Hands a dataset over: as files, a Data Package with its receipt, or a contract in an open standard."""
