"""Secrets are planted, things are made to fail, and everything that was shown or stored is searched."""

import io
import os
import subprocess
import sys
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest

from lakegate import LakegateError
from lakegate.lake.iceberg_io import store_of
from lakegate.lake.secrets import redact
from lakegate.lake.store import Store
from lakegate.upkeep.doctor import check_up
from tests.relay import QuietHandler, relay_to, relaying, serving
from tests.servers import RestServer, S3Server, free_port, new_database

PLANTED = {
    "access key": "PlantedAccess1",
    "secret key": "Planted/Secret+2",
    "catalog token": "PlantedToken3",
    "client secret": "Planted+Client/4",
    "password": "Planted@Pass/5",
    "URL token": "PlantedUrlToken6",
    "URL password": "PlantedUrlPass7",
}
MATERIALIZE = """
import sys
import dagster as dg
from ingest_assets import build_definitions

with dg.DagsterInstance.local_temp(sys.argv[2], overrides={"telemetry": {"enabled": False}}) as instance:
    job = build_definitions(sys.argv[1]).resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(instance=instance, raise_on_error=False)
    print(*map(dg.serialize_value, instance.all_logs(result.run_id)), instance.get_run_by_id(result.run_id))
    sys.exit(not result.success)
"""


class Downloads(QuietHandler):
    def serve(self, _):
        if self.server.broken:
            self.answer(403, f"no such token in {self.path}".encode())
        else:
            self.answer(200, b"id,item\n1,a\n2,b,spare\n3,c\n", [("Content-Type", "text/csv")])


def assert_clean(texts):
    for place, text in texts.items():
        text = text if isinstance(text, str) else text.decode("latin-1")
        for kind, secret in PLANTED.items():
            for spelling in (secret, quote(secret, safe="")):
                assert spelling not in text, (
                    f"the {kind} is in {place}: {text[max(0, text.find(spelling) - 200) :][:400]}"
                )


def stored(site, *stores):
    """Every file but .env, with Parquet unpacked."""
    files = {str(path): path.read_bytes() for path in site.root.rglob("*") if path.is_file() and path.name != ".env"}
    files |= {url: store.read(url) for store in stores for url, _ in store.find(store.root)}
    return {
        place: str(pq.read_table(io.BytesIO(content)).to_pylist()) if place.endswith(".parquet") else content
        for place, content in files.items()
    } | {"the names of files": " ".join(files)}


def materialize(site):
    (home := site.root / "dagster").mkdir(exist_ok=True)
    command = [sys.executable, "-c", MATERIALIZE, str(site.folder), str(home)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.services
def test_no_output_file_or_dagster_event_holds_a_secret(site, moto):
    said = {}

    def everywhere(case, failing=True):
        runs = {
            "load": site.run("load", "shop", "--yes", "--mode", "overwrite"),
            "load --json": site.run("load", "shop", "--json", "--mode", "overwrite"),
            "Dagster": materialize(site),
        }
        assert {done.returncode for done in runs.values()} == {int(failing)}, (case, runs)
        assert "RUN_START" in runs["Dagster"].stdout or "PIPELINE_START" in runs["Dagster"].stdout, runs["Dagster"]
        runs["doctor"] = site.run("doctor")
        said.update({f"{door} with {case}": done.stdout + done.stderr for door, done in runs.items()})

    with (
        relay_to(S3Server(moto.endpoint, PLANTED["access key"], PLANTED["secret key"])) as relay,
        serving(Downloads, broken=False) as web,
    ):
        bucket = relay.s3.host(site)
        variables = {"KBASE_AUTH_TOKEN": "catalog token", "CLIENT": "client secret", "DB": "password", "T": "URL token"}
        site.configure({name: PLANTED[kind] for name, kind in variables.items()})
        address = web.url.replace("://", f"://reader:{PLANTED['URL password']}@")
        url = f"{address}/orders.csv?token={PLANTED['URL token']}"
        done = site.run("load", url, "--dataset", "shop", "--yes", check=True)
        said["the first load"] = done.stdout + done.stderr
        lines = site.contract.read_text().splitlines(keepends=True)
        source = f"source: {web.url}/orders.csv?token=${{T}}\n"
        site.contract.write_text(source + "".join(line for line in lines if not line.startswith("source:")))
        everywhere("nothing wrong", failing=False)
        for command in (["manifest", "shop"], ["history", "shop"], ["verify"], ["inspect", url], ["rejects", "shop"]):
            done = site.run(*command)
            said[command[0]] = done.stdout + done.stderr

        web.broken = True
        everywhere("a refused download")
        done = site.run("load", url, "--dataset", "other", "--json")
        said["a refused URL"] = done.stdout + done.stderr
        web.broken = False
        relay.spoil = lambda _: 403
        everywhere("refused keys")
        relay.spoil = lambda _: None
        catalog = {**RestServer.new().settings, "credential": None}
        site.configure(catalog=catalog)
        everywhere("a refused token")
        site.configure(catalog={**catalog, "credential": "loader:${CLIENT}"})
        everywhere("a refused client")
        site.configure(catalog={"uri": f"postgresql://loader:${{DB}}@127.0.0.1:{free_port()}/lake"})
        everywhere("no database")
        assert_clean(said | stored(site, bucket))


@pytest.mark.services
def test_a_rest_catalogs_secret_and_tokens_are_kept_nowhere(site):
    server = RestServer.new()
    with relaying(server.uri) as relay:
        server.host(site).configure(catalog={**server.settings, "uri": relay.url})
        site.deliver("orders.csv", "id,item\n1,a\n")
        runs = [site.run("load", site.source, "--dataset", "shop", "--json"), site.run("doctor"), materialize(site)]
    assert [done.returncode for done in runs] == [0, 0, 0]
    site.configure(catalog=server.settings)
    tokens = {request.headers.get("Authorization", "").partition(" ")[2] for request in relay.requests} - {""}
    texts = [*stored(site, site.store, store_of(site.table())).values(), *(done.stdout + done.stderr for done in runs)]
    assert tokens and not [secret for secret in (*tokens, server.s3.secret_key) if secret in str(texts)]


@pytest.mark.services
def test_real_servers_refuse_planted_secrets_without_their_being_shown(site):
    real = S3Server.real()
    bucket = real.host(site)
    site.deliver("orders.csv", "id,item\n1,a\n")
    site.load()
    with new_database() as uri:
        wrong = S3Server(real.endpoint, PLANTED["access key"], PLANTED["secret key"])
        catalog = {"uri": f"postgresql://lakegate:${{DB}}@{uri.rpartition('@')[2]}"}
        site.configure({**wrong.variables, "DB": PLANTED["password"]}, catalog=catalog)
        runs = [site.run("doctor"), site.run("load", "shop", "--json"), site.run("tables"), materialize(site)]
    assert [done.returncode for done in runs] == [1, 1, 1, 1]
    assert "refused access" in runs[0].stdout
    assert "password authentication failed" in runs[0].stdout
    assert_clean({str(done.args): done.stdout + done.stderr for done in runs} | stored(site, bucket))


@pytest.mark.parametrize(
    "uri",
    [
        "postgresql://loader:{password}@127.0.0.1:{port}/lake",
        "postgresql://loader:{password}@127.0.0.1:no-port/lake",
        "postgresql://loader@127.0.0.1:{port}/lake?password={token}",
        "postgres:/loader:{password}@127.0.0.1",
        "host=127.0.0.1 password={password}",
        "http://loader:{token}@127.0.0.1:{port}",
    ],
)
@pytest.mark.slow
def test_a_password_written_into_the_catalogs_address_is_not_shown(site, uri):
    uri = uri.format(password=PLANTED["password"], token=PLANTED["URL token"], port=free_port())
    site.configure(catalog={"uri": uri})
    with pytest.raises(LakegateError, match=r"catalog\.uri") as failure:
        site.project.sql("SELECT 1")
    findings = list(check_up(site.folder))
    assert_clean({"the error": str(failure.value), "doctor": str(findings), "repr": repr(site.project.workspace)})


def test_a_secret_in_the_env_file_is_masked_without_being_used(site):
    secret = os.urandom(8).hex()
    site.configure({"OTHER_API_KEY": secret})
    assert site.store == Store(str(site.folder / "lake"))
    assert redact(f"sent {secret}") == "sent ***"
