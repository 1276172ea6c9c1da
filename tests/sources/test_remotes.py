"""Folders on a real OpenSSH server and in Azurite."""

import asyncio
import getpass
import gzip
import os
import threading
import time
import uuid
from contextlib import closing
from types import SimpleNamespace

import asyncssh
import pytest
from azure.storage.blob import ContainerClient, ContentSettings

from lakegate.automation import settling
from lakegate.automation.arrivals import Watcher
from lakegate.automation.loader import Loader
from lakegate.load.feed import find_feed, list_files
from lakegate.load.request import LoadRequest, Observer
from tests.sources.servers import AZURE_ACCOUNT, Cable, azure_connection, azurite_server, openssh_server

pytestmark = pytest.mark.services
MANY = "id,text\n" + "".join(f"{number},{uuid.UUID(int=number**9 % 2**128)}\n" for number in range(20_000))


@pytest.fixture(autouse=True)
def no_keys_of_the_user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    for name in [name for name in os.environ if name.startswith(("AZURE_", "SFTP_", "SSH_"))]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def openssh(tmp_path_factory):
    with openssh_server(tmp_path_factory.mktemp("openssh")) as server:
        yield server


@pytest.fixture(scope="module")
def azurite(tmp_path_factory):
    with azurite_server(tmp_path_factory.mktemp("azurite")) as port:
        yield port


def trust(site, port, public_key):
    (site.root / ".ssh").mkdir(exist_ok=True)
    (site.root / ".ssh" / "known_hosts").write_text(f"[127.0.0.1]:{port} {public_key}")


@pytest.fixture
def sftp(site, openssh):
    with closing(Cable(openssh.port)) as cable:
        trust(site, cable.port, (openssh.keys / "host.pub").read_text())
        site.configure({"SFTP_KEY_FILE": openssh.keys / "client"})
        url = f"sftp://{getpass.getuser()}@127.0.0.1:{cable.port}{site.source}"
        yield SimpleNamespace(url=url, put=site.deliver, cable=cable)


@pytest.fixture
def azure(site, azurite):
    name = uuid.uuid4().hex
    with (
        closing(Cable(azurite)) as cable,
        ContainerClient.from_connection_string(azure_connection(azurite), name) as box,
    ):
        box.create_container()
        site.configure({"AZURE_STORAGE_CONNECTION_STRING": azure_connection(cable.port)})

        def put(path, text, encoding=None):
            box.upload_blob(f"in/{path}", text, overwrite=True, content_settings=ContentSettings(None, encoding))

        yield SimpleNamespace(url=f"az://{name}/in", put=put, cable=cable, container=name)


@pytest.fixture(params=["sftp", "azure"])
def remote(request):
    return request.getfixturevalue(request.param)


def test_a_folder_is_loaded_once_and_verified(site, remote):
    remote.put("orders/a #1 100%.csv", "id,zip\n1,007\n")
    remote.put("orders/2024/é.csv", "id,zip\n2,008\n")
    remote.put("orders/b.csv.part", "id,zip\n3,0")
    assert [path for path, _ in site.load(remote.url).passed_over] == ["orders/b.csv.part"]
    remote.put("orders/c.csv", "id,zip\n4,009\n")
    assert site.project.load("shop").tables[0].rows_written == 1
    for part in ("/orders/c.csv", "/orders/*.csv"):
        assert site.load(remote.url + part).tables[0].rows_written == 0
    assert sorted(site.rows()) == [(1, "007"), (2, "008"), (4, "009")] and site.project.verify().success
    assert "no such file" in str(site.refused(f"{remote.url}/nothing"))


@pytest.mark.parametrize("name", ["orders.csv", "orders.csv.gz"])
def test_a_gzip_encoded_blob_is_kept_as_it_is_stored_and_loaded_whole(site, azure, name):
    azure.put(name, packed := gzip.compress(MANY.encode()), "gzip")
    assert site.run("load", azure.url, "--dataset", "shop", "--yes").returncode == 0
    assert [row[0] for row in site.rows()] == list(range(20_000)) and site.run("verify").returncode == 0
    assert [path.read_bytes() for path in (site.folder / "lake").rglob(name)] == [packed]


def test_a_pattern_takes_what_it_names_and_the_metadata_beside_it(site, remote):
    for number, path in enumerate(["a/in/1.csv", "b/in/2.csv/part.csv", "a/in-old/3.csv", "b/4.csv", "5.csv"], 1):
        remote.put(path, f"id\n{number}\n")
    remote.put("metadata/orders.yaml", "owner: Ana\n")
    assert site.run("load", f"{remote.url}/?/i*n/*.csv", "--dataset", "shop", "--table", "orders", "-y").returncode == 0
    assert sorted(site.rows()) == [(1,), (2,)]
    assert "owner: Ana" in next((site.folder / "lake").rglob("metadata/orders.yaml")).read_text()


def test_a_transfer_that_is_cut_is_tried_again(site, remote):
    remote.put("orders.csv", MANY)
    remote.cable.cuts = 1
    site.load(remote.url)
    assert remote.cable.were_cut == 1 and [row[0] for row in site.rows()] == list(range(20_000))


def test_a_transfer_that_keeps_being_cut_loads_nothing(site, sftp):
    sftp.put("orders.csv", MANY)
    sftp.cable.cuts = 3
    assert "tried 3 times" in str(site.refused(sftp.url))
    assert site.load(sftp.url).tables[0].rows_written == 20_000


def watcher(site, remote):
    site.contract.parent.mkdir()
    site.contract.write_text(f"source: {remote.url}\nfrequency: on-arrival\n")
    workspace = site.project.workspace
    return Watcher(workspace, workspace.datasets.get("shop"), "source")


def test_a_sensor_waits_for_a_file_that_was_just_written(site, remote, monkeypatch):
    remote.put("orders.csv", "id\n1\n")
    watching = watcher(site, remote)
    monkeypatch.setattr(settling, "QUIET_SECONDS", 3600)
    assert not watching.look()[0]
    remote.put("orders.csv", "id\n1\n2\n")
    monkeypatch.setattr(settling, "QUIET_SECONDS", 0)
    assert list(watching.look()[0]) == ["orders.csv"]
    loader = Loader(watching.workspace, watching.dataset, "run")
    assert watching.load(loader, LoadRequest(), Observer()).success and site.rows() == [(1,), (2,)]
    assert not watching.look()[0]


def listed(site, url):
    workspace, request = site.project.workspace, LoadRequest(url, "shop")
    [file] = list_files(workspace, find_feed(workspace, request), request, site.root).files
    return workspace.store, file


def test_a_growing_file_is_noticed_on_a_server_whose_clock_is_behind(site, sftp, monkeypatch):
    monkeypatch.setattr(settling, "QUIET_SECONDS", 0.01)
    then = (time.time() - 3600,) * 2
    os.utime(sftp.put("orders.csv", "id\n1\n"), then)
    seen = listed(site, sftp.url)
    os.utime(sftp.put("orders.csv", "id\n1\n2\n"), then)
    assert not settling.is_settled(*seen) and settling.is_settled(*listed(site, sftp.url))


def test_a_link_on_the_server_is_followed_there(site, sftp):
    (site.root / "elsewhere.txt").write_text("id\n1\n")
    (site.source / "orders.csv").symlink_to("../elsewhere.txt")
    site.load(sftp.url)
    assert site.rows() == [(1,)]


@pytest.mark.parametrize("known", ["no file", "another host", "another key"])
def test_a_host_whose_key_is_not_known_is_refused(site, sftp, openssh, known):
    sftp.put("orders.csv", "id\n1\n")
    trust(site, sftp.cable.port if known == "another key" else 1, (openssh.keys / "stranger.pub").read_text())
    if known == "no file":
        (site.root / ".ssh" / "known_hosts").unlink()
    assert "ssh-keyscan" in str(site.refused(sftp.url))


def test_a_wrong_key_is_explained(site, sftp, azure, openssh, azurite):
    wrong = {
        "SFTP_KEY_FILE": openssh.keys / "stranger",
        "AZURE_STORAGE_CONNECTION_STRING": azure_connection(azurite, "d3Jvbmc="),
    }
    site.configure(wrong)
    assert "SFTP_KEY_FILE" in str(site.refused(sftp.url))
    assert "AZURE_STORAGE_" in (refusal := str(site.refused(azure.url))) and "d3Jvbmc" not in refusal


def test_the_address_of_a_data_lake_names_its_account(site, azure):
    azure.put("orders.csv", "id\n1\n")
    site.load(f"abfss://{azure.container}@{AZURE_ACCOUNT}.dfs.core.windows.net/in/")
    assert site.project.load("shop").success and site.rows() == [(1,)]
    assert "not for the account other" in str(site.refused(f"abfss://{azure.container}@other.dfs.core.windows.net/in"))


@pytest.fixture
def password_server(site):
    """asyncssh's server, since OpenSSH takes only the machine's own users. A folder named `closed` cannot be listed."""

    class Files(asyncssh.SFTPServer):
        def scandir(self, path):
            if path.endswith(b"/closed"):
                raise asyncssh.SFTPPermissionDenied("Permission denied")
            return super().scandir(path)

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, user, password):
            return (user, password) == ("partner", "p@ss/w0rd?")

    loop, key = asyncio.new_event_loop(), asyncssh.generate_private_key("ssh-ed25519")
    threading.Thread(target=loop.run_forever, daemon=True).start()

    async def start():
        options = {"sftp_factory": lambda channel: Files(channel, chroot=bytes(site.source))}
        return await asyncssh.create_server(Server, "127.0.0.1", 0, server_host_keys=[key], **options)

    server = asyncio.run_coroutine_threadsafe(start(), loop).result()
    trust(site, server.get_port(), key.export_public_key().decode())
    yield f"127.0.0.1:{server.get_port()}"
    loop.call_soon_threadsafe(server.close)


@pytest.mark.parametrize(("pattern", "ids"), [("*.csv", [1]), ("20*/*.csv", [2]), ("*/b.csv", [2]), ("**/*.csv", None)])
def test_a_pattern_fails_only_on_a_closed_folder_that_it_needs(site, password_server, pattern, ids):
    for number, path in enumerate(["a.csv", "2024/b.csv", "closed/c.csv", "2024/closed/d.csv"], 1):
        site.deliver(f"out/{path}", f"id\n{number}\n")
    site.configure({"PASSWORD": "p@ss/w0rd?"})
    url = f"sftp://partner:${{PASSWORD}}@{password_server}/out/{pattern}"
    done = site.run("load", url, "--dataset", "shop", "--table", "orders", "--yes")
    if ids:
        assert done.returncode == 0 and [row[0] for row in site.rows()] == ids
    else:
        assert done.returncode == 1 and "Permission denied" in done.stderr


def test_a_password_is_sent_and_never_stored_or_shown(site, password_server, stored):
    site.deliver("in/orders.csv", "id\n1\n")
    site.deliver("late/orders_2.csv", "id\n2\n")
    refusal = str(site.refused(f"sftp://partner:wr0ng-one@{password_server}/in"))
    assert "password" in refusal and "wr0ng" not in refusal
    site.configure({"LAKEGATE_SHOP_PASSWORD": "p@ss/w0rd?"})
    said = site.project.plan(url := f"sftp://partner:p%40ss/w0rd?@{password_server}"), site.load(f"{url}/in")
    site.load(f"{url}/late", table="orders")
    assert site.project.load("shop").success and site.project.verify().success
    assert sorted(site.rows()) == [(1,), (2,)] and "w0rd" not in str(said) and b"w0rd" not in stored()
