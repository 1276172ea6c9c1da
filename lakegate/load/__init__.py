"""One load, from request to report. The CLI, the Python API and Dagster all call this."""
