"""Downloads and paged HTTP APIs."""
