import json

import pytest
from ruamel.yaml import YAML

HOME = "tenant-general-warehouse/{}/datasets/genomes"


@pytest.mark.slow
def test_two_labs_load_their_genomes_from_minio_as_they_did_in_berdl(site, lakegate, moto):
    store = moto.host(site)

    def upload(tenant, name, content):
        store.write(store.url("lake", HOME.format(tenant), name), content.encode())
        return store.url("lake", HOME.format(tenant), name).replace("s3://", "s3a://")

    def download(name):
        return store.read(store.url("lake", HOME.format("kbase"), name)).decode()

    def gene(number, **traits):
        return json.dumps({"id": number, "traits": traits}) + "\n"

    for tenant, rows in {"kbase": gene(1, gc=41) + gene(2, gc=38), "pnnl": gene(9)}.items():
        base = upload(tenant, "genes.json", rows).rpartition("/")[0]
        table = {"name": "genes", "bronze_path": "${bronze_base}/genes.json", "format": "json"}
        table |= {"comment": "One row a gene.", "schema_sql": "id BIGINT, traits MAP<STRING, INT>"}
        config = {"tenant": tenant, "dataset": "genomes", "paths": {"bronze_base": base}, "tables": [table]}
        upload(tenant, "metadata/genes.yaml", f"title: Genes of {tenant}\nsource: doi:10.1/x\nversion: 1.10\n")
        lakegate("import", upload(tenant, "config/genomes.json", json.dumps(config)))
        report = lakegate.json("load", f"{tenant}.genomes")
        assert (report["success"], report["errors"], report["tables"][0]["name"]) == (True, [], "genes")
    assert lakegate.sql("SELECT id, traits['gc'] FROM kbase.genomes.genes ORDER BY id") == [(1, 41), (2, 38)]
    assert site.project.workspace.catalog.table("kbase.genomes.genes").properties["comment"] == "One row a gene."

    # A second release replaces the first, but only once somebody has said so.
    upload("kbase", "genes.json", gene(1, gc=42) + gene(2, gc=38) + gene(3, gc=50))
    assert "2 rows" in lakegate("load", "kbase.genomes", "--yes", status=1)
    lakegate("load", "kbase.genomes", "--on-changed-file", "replace")

    # The third is the wrong file, and is taken back.
    upload("kbase", "genes.json", gene(9))
    lakegate("load", "kbase.genomes", "--mode", "overwrite")
    assert "kbase.genomes or pnnl.genomes" in lakegate("rollback", "genomes", "--yes", status=2)
    lakegate("rollback", "kbase.genomes", "--yes")
    counts = "SELECT (SELECT count(*) FROM kbase.genomes.genes), (SELECT count(*) FROM pnnl.genomes.genes)"
    assert lakegate.sql(counts) == [(3, 1)]

    metadata = YAML(typ="safe").load(download("metadata/genes.yaml"))
    stated = {"title": "Genes of kbase", "source": "doi:10.1/x", "version": "1.10", "status": "completed"}
    assert metadata.items() >= (stated | {"namespace": "kbase.genomes", "description": "One row a gene."}).items()
    events = map(json.loads, download("_ingest_progress.jsonl").splitlines())
    assert [event["rows_written"] for event in events if event["status"] == "complete"] == [2, 3, 1]
