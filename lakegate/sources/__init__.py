"""From a path or URL to hashed files, each routed to a table."""
