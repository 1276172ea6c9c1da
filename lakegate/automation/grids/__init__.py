"""A file as the grid that its sender sees, for feedback and for the review page."""
