"""Seeded benchmarks. docs/reference/figures.md has their method and figures."""
