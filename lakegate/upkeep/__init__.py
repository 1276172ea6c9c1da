"""Undoes loads, and keeps tables quick and small."""
