"""The vocabulary of columns: their names and their types."""
