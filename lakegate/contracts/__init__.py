"""Contracts: the one statement of a dataset, as a model and as a YAML file."""
