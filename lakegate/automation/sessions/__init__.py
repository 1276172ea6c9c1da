"""Staging sessions: folders of files that are loaded as one and then cleared."""
