"""Gives values their types, and notices every value that a type would change."""
