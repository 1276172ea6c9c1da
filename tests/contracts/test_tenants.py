import pytest

from lakegate import LakegateError


@pytest.fixture
def twins(site):
    for tenant, rows in {"kbase": "1\n", "lab": "2\n3\n"}.items():
        site.deliver(f"{tenant}/genomes/genes.csv", f"id\n{rows}")
        site.project.load(site.source / tenant / "genomes", tenant=tenant)
    return site


def ids(site, tenant):
    return site.project.sql(f"SELECT id FROM {tenant}.genomes.genes ORDER BY id")["id"].to_list()


def test_two_tenants_each_have_a_dataset_of_one_name(twins):
    project = twins.project
    assert project.workspace.datasets.names() == ["genomes", "lab.genomes"]
    twins.deliver("kbase/genomes/genes_2.csv", "id\n4\n")
    twins.deliver("lab/genomes/genes_2.csv", "id\n5\n")
    project.load()
    assert (ids(twins, "kbase"), ids(twins, "lab")) == ([1, 4], [2, 3, 5])
    assert (
        "dataset: genomes\n"
        in (twins.folder / "lake/tenant-general-warehouse/lab/datasets/genomes/metadata/genes.yaml").read_text()
    )
    project.rollback("lab.genomes")
    assert (ids(twins, "kbase"), ids(twins, "lab")) == ([1, 4], [2, 3])
    project.rollback("kbase.genomes")
    assert ids(twins, "kbase") == [1]
    assert [result.namespace for result in project.verify().datasets if result.success] == [
        "kbase.genomes",
        "lab.genomes",
    ]


@pytest.mark.parametrize("tenant", ["kbase", "lab", "third"])
@pytest.mark.parametrize("options", [{"dataset": "genomes", "tenant": "{}"}, {"dataset": "{}.genomes"}])
def test_a_delivery_goes_to_the_tenant_that_is_named(twins, tenant, options):
    options = {name: value.format(tenant) for name, value in options.items()}
    report = twins.project.load(twins.deliver("late.csv", "id\n9\n"), table="genes", **options)
    assert [table.identifier for table in report.tables] == [f"{tenant}.genomes.genes"]


def test_the_name_alone_is_refused_and_so_is_a_tenant_that_lacks_it(twins):
    project, late, before = twins.project, twins.deliver("genomes.csv", "id\n9\n"), twins.state()
    for command in (project.load, project.rollback, project.verify, project.inspect):
        with pytest.raises(LakegateError, match=r"could be kbase\.genomes or lab\.genomes"):
            command("genomes")
    for options in ({}, {"dataset": "genomes"}):
        with pytest.raises(LakegateError, match="could be"):
            project.load(late, **options)
    with pytest.raises(LakegateError, match=r"no dataset other\.genomes"):
        project.rollback("other.genomes")
    assert twins.state() == before


@pytest.mark.parametrize(
    ("name", "complaint"), [("other.genomes", r"Rename it to kbase\.genomes\.yaml"), ("kbase.genomes", "both state")]
)
def test_a_copied_contract_cannot_claim_another_datasets_tables(twins, name, complaint):
    folder = twins.folder / "datasets"
    (folder / f"{name}.yaml").write_text((folder / "genomes.yaml").read_text())
    with pytest.raises(LakegateError, match=complaint):
        twins.project.load()


def test_a_receipt_finds_its_own_tenants_dataset(twins):
    assert twins.run("manifest").returncode == 0
    for name, namespace in {"genomes": "kbase.genomes", "lab.genomes": "lab.genomes"}.items():
        report = twins.project.verify(manifest=twins.folder / "manifests" / f"{name}.json")
        assert report.success and [result.namespace for result in report.datasets] == [namespace]


@pytest.mark.slow
def test_dagster_has_assets_and_jobs_for_both(twins):
    from ingest_assets import build_definitions

    definitions = build_definitions(twins.folder)
    for job in ("genomes_load", "lab__genomes_load"):
        assert definitions.resolve_job_def(job).execute_in_process().success
    keys = {key.to_user_string() for key in definitions.resolve_all_asset_keys()}
    assert {"kbase/genomes/genes", "lab/genomes/genes"} <= keys


@pytest.mark.slow
def test_onboarding_a_namesake_leaves_the_other_alone(twins):
    before = (twins.folder / "datasets/genomes.yaml").read_text()
    source = twins.deliver("third/genes.csv", "id,name\n7,x\n").parent
    done = twins.run("onboard", source, "--dataset", "genomes", "--tenant", "third", "--rename", "name=label")
    assert done.returncode == 0 and done.stdout.endswith("load third.genomes\n"), done.stderr
    assert (twins.folder / "tests/test_third_genomes.py").exists()
    assert twins.project.load("third.genomes").tables[0].identifier == "third.genomes.genes"
    assert (twins.folder / "datasets/genomes.yaml").read_text() == before
    assert twins.run("onboard", "kbase.genomes").stdout.endswith("load kbase.genomes\n")


def test_drop_and_rebuild_touch_one_tenant_only(twins):
    project = twins.project
    for command in (project.drop, project.rebuild, project.check):
        with pytest.raises(LakegateError, match=r"kbase\.genomes.*lab\.genomes"):
            command("genomes")
    project.rebuild("kbase.genomes")
    project.drop("lab.genomes")
    assert [table.identifier for table in project.tables()] == ["kbase.genomes.genes"]
    assert ids(twins, "kbase") == [1]
