import pytest
from fastapi.testclient import TestClient

from lakegate.automation.serving.api import ingest_api
from tests.in_process import dagster, listener  # noqa: F401


@pytest.fixture
def api(site):
    return TestClient(ingest_api(site.folder), base_url="http://127.0.0.1")
