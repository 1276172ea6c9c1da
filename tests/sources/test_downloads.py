import base64
import gzip
import logging
import os
import signal
import subprocess
import threading
import zlib
from email.utils import formatdate

import pytest

from tests.servers import free_port

CSV = b"id,zip\n1,007\n2,008\n"
ROWS = [(1, "007"), (2, "008")]
TOKEN = "s3cr3t-t0ken-value"


def leftovers(site):
    return list(site.root.rglob(".lakegate-scratch-*"))


def test_a_download_is_loaded_once_and_a_new_version_is_a_changed_file(site, web):
    web.answer = lambda _: CSV
    site.load(f"{web.url}/files/orders.csv")
    site.project.load("shop")
    assert site.rows() == ROWS
    web.answer = lambda _: CSV + b"3,009\n"
    assert "--on-changed-file" in str(site.refused(f"{web.url}/files/orders.csv"))
    assert not leftovers(site)


@pytest.mark.parametrize(
    ("path", "body", "headers"),
    [
        ("/orders", CSV, {"Content-Type": "text/csv"}),
        ("/get?id=4", CSV, {"Content-Disposition": 'attachment; filename="../../orders.csv"'}),
        ("/orders/", b'[{"id": 1, "zip": "007"}, {"id": 2, "zip": "008"}]', {"Content-Type": "text/plain"}),
        ("/orders.csv.gz", gzip.compress(CSV), {"Content-Encoding": "gzip"}),
        ("/orders.csv", gzip.compress(CSV), {"Content-Encoding": "gzip"}),
        ("/orders.csv", gzip.compress(CSV[:13]) + gzip.compress(CSV[13:]), {"Content-Encoding": "gzip"}),
        ("/orders.csv", zlib.compress(CSV), {"Content-Encoding": "deflate"}),
    ],
    ids=["type", "disposition", "content", "packed", "encoded", "two members", "deflate"],
)
def test_the_name_and_format_come_from_the_address_the_headers_or_the_content(site, web, path, body, headers):
    web.answer = lambda _: web.Reply(body, headers=headers)
    site.load(web.url + path)
    assert site.rows() == ROWS


def test_failures_are_retried_with_growing_pauses_or_as_the_server_asks(site, web, waits):
    web.mishaps = [web.Reply(status=500), web.Reply(CSV, cut=True), web.Reply(status=503)]
    web.mishaps.append(web.Reply(status=429, headers={"Retry-After": "120"}))
    web.answer = lambda _: CSV
    site.load(f"{web.url}/orders.csv")
    assert site.rows() == ROWS
    assert 0 < waits[0] <= waits[1] < waits[2] and waits[3] == 120


@pytest.mark.parametrize(
    ("reply", "problem", "attempts"),
    [
        ({"body": CSV * 99, "cut": True}, "cut off", 5),
        ({"body": b"ff\r\nid\n1\n", "headers": {"Transfer-Encoding": "chunked"}}, "cut off", 5),
        ({"body": CSV, "status": 206}, "only a part", 5),
        ({"body": {"status": "pending"}, "status": 202}, "not ready yet", 5),
        ({"body": gzip.compress(CSV * 99)[:-9], "headers": {"Content-Encoding": "gzip"}}, "not whole", 5),
        ({"body": gzip.compress(CSV)[:-4], "headers": {"Content-Encoding": "gzip"}}, "not whole", 5),
        ({"body": gzip.compress(CSV) * 2 + b"\x1f", "headers": {"Content-Encoding": "x-gzip"}}, "not whole", 5),
        ({"body": zlib.compress(CSV * 99)[:-9], "headers": {"Content-Encoding": "deflate"}}, "not whole", 5),
        ({"body": CSV, "status": 300}, "300", 1),
        ({"status": 404}, "404", 1),
        ({"status": 401}, "token", 1),
        ({"status": 429, "headers": {"Retry-After": formatdate(2**33, usegmt=True)}}, "asks for a pause", 1),
        ({"status": 302, "headers": {"Location": "file:///orders.csv"}}, "failed", 1),
    ],
)
def test_a_failed_download_is_an_error_and_leaves_nothing(site, web, reply, problem, attempts):
    web.answer = lambda _: web.Reply(**reply)
    refusal = str(site.refused(f"{web.url}/orders.csv?token={TOKEN}"))
    assert problem in refusal and TOKEN not in refusal
    assert len(web.requests) == attempts and not leftovers(site)


def test_an_export_that_is_being_prepared_is_waited_for(site, web, waits):
    web.mishaps = [web.Reply({"status": "pending"}, 202, {"Retry-After": "30"})]
    web.answer = lambda _: CSV
    site.load(f"{web.url}/orders.csv")
    assert site.rows() == ROWS and waits == [30]


TEXTS = {
    "orders.csv": "id,city\n1,{0}\n2,{0}\n",
    "orders.json": '{{"data": [{{"id": 1, "city": "{0}"}}, {{"id": 2, "city": "{0}"}}]}}',
    "orders.xml": "<rows><row><id>1</id><city>{0}</city></row><row><id>2</id><city>{0}</city></row></rows>",
}


@pytest.mark.parametrize(
    ("name", "word", "saved_as", "stated"),
    [
        *((name, "да", "koi8-r", "KOI8-R") for name in TEXTS),
        ("orders.csv", "5 ¤ œ €", "cp1252", "ISO-8859-1"),
        ("orders.csv", "€", "iso-8859-15", '"iso-8859-15"'),
        ("orders.json", "東京", "iso-2022-jp", "iso-2022-jp"),
        ("orders.csv", "Zoë", "utf-8", "ISO-8859-1"),
        ("orders.csv", "Zoë", "utf-8", "utf8mb4"),
    ],
)
def test_a_reply_is_read_in_its_charset_also_from_bronze(site, web, name, word, saved_as, stated):
    body = TEXTS[name].format(word).encode(saved_as)
    web.answer = lambda _: web.Reply(body, headers={"Content-Type": f"text/plain; charset={stated}"})
    site.load(f"{web.url}/{name}")
    assert site.rows() == [(1, word), (2, word)]
    assert [path.read_bytes() for path in site.folder.rglob(f"files/*/{name}")] == [body]
    assert site.project.verify().success


def test_nobody_listening_is_explained(site, web):
    assert "failed" in str(site.refused(f"http://127.0.0.1:{free_port()}/orders.csv"))


def test_credentials_in_an_address_are_sent_and_never_stored_or_shown(site, web, stored):
    web.answer = lambda _: CSV
    address = web.url.replace("//", "//me:pass-word-1@") + f"/orders.csv?token={TOKEN}&year=2024"
    done = site.run("load", address, "--dataset", "shop", "--json")
    login = "//${LAKEGATE_SHOP_USER}:${LAKEGATE_SHOP_PASSWORD}@"
    stated = web.url.replace("//", login) + "/orders.csv?token=${LAKEGATE_SHOP_TOKEN}&year=2024"
    assert done.returncode == 0 and stated in site.contract.read_text()
    assert web.requests[0].query == {"token": TOKEN, "year": "2024"}
    assert web.requests[0].headers["authorization"] == "Basic " + base64.b64encode(b"me:pass-word-1").decode()
    for secret in (TOKEN, "pass-word-1"):
        assert secret not in done.stdout + done.stderr and secret.encode() not in stored()


def test_a_variable_in_the_address_stays_a_variable(site, web, stored, caplog):
    web.answer = lambda _: CSV
    site.configure({"FEED_TOKEN": TOKEN})
    with caplog.at_level(logging.DEBUG):
        site.load(web.url + "/${FEED_TOKEN}/orders.csv")
        plan = site.project.plan("shop")
    assert [request.path for request in web.requests] == [f"/{TOKEN}/orders.csv"] * 2
    assert TOKEN.encode() not in stored() and TOKEN not in str(plan) + caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_temporary_files_go_when_a_load_is_ended(site, web, ending):
    asked, released = threading.Event(), threading.Event()
    web.answer = lambda _: asked.set() or released.wait(120) and CSV  # noqa: RUF021
    command = site.command("load", f"{web.url}/orders.csv")
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": str(site.root)}) as process:
        assert asked.wait(120) and leftovers(site)
        process.send_signal(ending)
        assert b"Traceback" not in process.communicate()[1]
    released.set()
    assert process.returncode == (-ending if ending == signal.SIGKILL else 128 + ending)
    if ending == signal.SIGKILL:  # nothing can tidy up then but the next load
        site.load(f"{web.url}/orders.csv")
    assert not leftovers(site)
