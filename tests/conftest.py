import os
import signal
from functools import wraps

import pytest
from hypothesis import HealthCheck, settings

from lakegate import LoadRefused, Project
from lakegate.load.request import Observer
from lakegate.load.views import Displayed, view
from tests.relay import relay_to
from tests.servers import RestServer, S3Server, moto_server, on_services
from tests.site import Site

pytest_plugins = ["tests.browser", "tests.web_server"]

# No test may reach the store, catalog or project of whoever runs it.
for name in list(os.environ):
    if name.startswith(("AWS_", "MINIO_", "KBASE_", "DASK_")) or name in ("LAKEGATE_PROJECT", "LAKEGATE_USER"):
        del os.environ[name]
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "DAGSTER_DISABLE_TELEMETRY": "1",
}

# A shell starts a background job with Ctrl-C ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_ALSO_ON_SERVICES = ("tests/guarantees/", "tests/load/test_deliveries.py")


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    everywhere = test.nodeid.startswith(_ALSO_ON_SERVICES) and not test.get_closest_marker("disk_only")
    if everywhere and "site" in metafunc.fixturenames:
        places = ["disk", *(pytest.param(place, marks=pytest.mark.services) for place in ("services", "rest"))]
        metafunc.parametrize("site", places, indirect=True)


def pytest_collection_modifyitems(items):
    """A test's slow cases repeat its steps at other points. They run on S3 and PostgreSQL, and not again on REST."""

    def on_rest(item):
        return hasattr(item, "callspec") and item.callspec.params.get("site") == "rest"

    items[:] = [item for item in items if not (on_rest(item) and item.get_closest_marker("slow"))]


@pytest.fixture(autouse=True)
def displayed(monkeypatch):
    """Lays out each plan and result that a test's calls make, as the shell would."""

    def showing(method):
        @wraps(method)
        def call(*arguments, **options):
            try:
                result = method(*arguments, **options)
            except LoadRefused as refusal:
                view(refusal.report)
                raise
            if isinstance(result, Displayed):
                view(result)
            return result

        return call

    for name in ("load", "plan", "tables", "history", "verify", "check", "diff", "rollback", "drop", "rebuild"):
        monkeypatch.setattr(Project, name, showing(getattr(Project, name)))
    monkeypatch.setattr(Observer, "confirm", lambda _, plan: bool(view(plan)))


@pytest.fixture
def site(request, tmp_path):
    if getattr(request, "param", "disk") == "disk":
        yield Site(tmp_path)
    elif request.param == "rest":
        yield RestServer.new().host(Site(tmp_path))
    else:
        with on_services(Site(tmp_path)) as site:
            yield site


@pytest.fixture(scope="session")
def moto():
    with moto_server() as server:
        yield server


@pytest.fixture(params=["moto", pytest.param("real", marks=pytest.mark.services)])
def s3(request):
    return request.getfixturevalue("moto") if request.param == "moto" else S3Server.real()


@pytest.fixture
def relay(s3):
    with relay_to(s3) as relay:
        yield relay
