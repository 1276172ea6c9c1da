"""Finds the table in a grid of cells, for delimited text and workbooks alike."""
