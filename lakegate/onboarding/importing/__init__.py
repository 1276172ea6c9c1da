"""Contracts from the configuration files of other tools."""
