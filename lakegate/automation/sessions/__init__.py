"""Staging sessions: folders of files that are loaded as one and then cleared, and the API that starts them."""
