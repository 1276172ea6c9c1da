"""Loads that nobody watches: arrivals, staging sessions, the ingest API and `lakegate dev`."""
