"""A whole lake that lakegate 0.1.0 wrote opens, verifies and takes further loads. Never regenerate lake.zip."""

import zipfile

import pytest

from tests.guarantees.release_0_1.make import ARCHIVE, BUCKET, bucket_on

pytestmark = pytest.mark.disk_only  # it brings its own store
ORDERS = [(1, 10, None), (3, 30, None), (2, 21, None), (4, 40, None), (6, 6.5, "new")]


@pytest.fixture
def old(site, moto):
    store = bucket_on(moto)
    with zipfile.ZipFile(ARCHIVE) as archive:
        for name in archive.namelist():
            if name.startswith(BUCKET):
                store.write(f"s3://{name}", archive.read(name))
            else:
                archive.extract(name, site.root)
    (site.folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in moto.variables.items()))
    site.source = site.folder / "source"
    yield site
    store.remove(store.root)


def test_it_opens_verifies_and_has_nothing_new(old):
    report = old.project.verify(manifest=old.folder / "manifests/shop.json")
    assert (report.findings, report.datasets[0].rows_compared) == ([], 12)
    assert [event.kind for event in old.project.history()] == ["rollback", "load", "load", "load", "load"]
    assert old.project.rejects()["raw"].to_list() == ["5,5,5"]
    before = old.state()
    old.load()
    assert (old.state(), old.rows()) == (before, ORDERS)
