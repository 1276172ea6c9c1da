"""Shows what was loaded, and compares the lake and its sources with that."""
