from tests.in_process import dagster, listener  # noqa: F401
