"""Shows what was loaded, and holds the lake and its sources against that."""
