import json
import os
import pty
import subprocess
import sys
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import nbformat
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from lakegate import LoadRefused
from lakegate.cli import conversation
from lakegate.errors import UsageError
from lakegate.load import workers
from lakegate.load.request import LoadRequest
from lakegate.onboarding.drafting import Flags

ORDERS = "Order ID,Unit Price,Day,Region\n" + "".join(
    f"{n},{n % 9}.25,0{n % 9 + 1}/02/2024,{'north' if n % 3 else 'south'}\n" for n in range(1, 41)
)
DICTIONARY = "docs/data-dictionary/shop.md"
NOTEBOOK = "notebooks/profiling/shop_profile.ipynb"


def onboard(site, source=None, key=None, renames=(), types=(), table=None, asks=False, **settings):
    request = LoadRequest.of(source=str(source or site.source), dataset="shop", table=table)
    return conversation.onboard(site.project.workspace, request, Flags(settings, key, renames, types), asks)


def answer(monkeypatch, *answers):
    waiting = list(answers)
    monkeypatch.setattr("builtins.input", lambda: waiting.pop(0))
    return waiting


def contract(site):
    return site.project.workspace.datasets.get("shop").contract


def files(site):
    return {str(p.relative_to(site.folder)): p.read_bytes() for p in site.folder.rglob("*") if p.is_file()}


@pytest.mark.slow
def test_writes_every_document_and_a_passing_test_and_loads_nothing(site):
    site.deliver("orders.csv", ORDERS)
    done = site.run("onboard", site.source, "--dataset", "shop", "--owner", "Sales", "--frequency", "daily", "--yes")
    assert done.returncode == 0 and "Dry run: every gate passed" in done.stdout
    assert done.stdout.splitlines()[-1] == f"Next: lakegate --project {site.folder} load shop"
    assert set(files(site)) == {
        "datasets/shop.yaml",
        "datasets/.contract.schema.json",
        DICTIONARY,
        NOTEBOOK,
        "skills/load-shop/SKILL.md",
        "tests/test_shop.py",
        "tests/fixtures/shop/orders/orders.csv",
    }
    assert files(site)["tests/fixtures/shop/orders/orders.csv"].decode().splitlines() == ORDERS.splitlines()[:21]
    assert (contract(site).owner, contract(site).frequency) == ("Sales", "daily")
    assert "| `order_id` | `long` | no |" in (site.folder / DICTIONARY).read_text()
    tested = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=site.folder, capture_output=True, text=True)
    assert "2 passed" in tested.stdout, tested.stdout


def test_its_gates_refuse_an_empty_or_hollow_delivery_but_not_the_worst_file_seen(site):
    site.deliver("orders_2024-01-01.csv", "id,region,note\n" + "".join(f"{n},x,{n % 5 or ''}\n" for n in range(5)))
    site.deliver("orders_2024-01-02.csv", "id,region,note\n" + "".join(f"{n},x,1\n" for n in range(5, 200)))
    assert onboard(site) == 0
    assert site.project.load("shop", date="2024-01-01").tables[0].rows_written == 5
    for day, rows, complaint in (("03", "", "at least 1"), ("04", "900,,1\n901,,1\n", "region is null")):
        site.deliver(f"orders_2024-01-{day}.csv", "id,region,note\n" + rows)
        with pytest.raises(LoadRefused, match=complaint):
            site.project.load("shop", date=f"2024-01-{day}")


def test_the_conversation_shapes_the_table_and_asks_again_after_a_mistake(site, monkeypatch):
    site.deliver("export_1.csv", ORDERS)
    site.deliver("people.csv", "id,name\n1,a\n")
    export = ["Orders", "nope", "", "Order ID=id, region=area", "unit_price=monkey", "unit_price=decimal(9,2)", "day"]
    people = ["", "none", "", "", ""]
    left = answer(monkeypatch, *export, "An order.", *people, "staging", "sales", "Ops", "", "often", "weekly", "", "y")
    assert onboard(site, asks=True) == 0 and not left
    assert (contract(site).tenant, contract(site).frequency, contract(site).tables["people"].key) == (
        "sales",
        "weekly",
        (),
    )
    site.deliver("export_2.csv", ORDERS.splitlines()[0] + "\n99,1.50,03/04/2024,east\n")
    site.project.load("shop")
    (row,) = site.project.sql(
        "SELECT id, unit_price::text, day::text, area FROM sales.shop.orders WHERE id = 99"
    ).rows()
    assert row == (99, "1.50", "2024-04-03", "east")
    assert contract(site).tables["orders"].key == ("id",)


@pytest.mark.slow
def test_run_again_it_keeps_what_people_wrote(site):
    site.deliver("orders.csv", ORDERS)
    onboard(site)
    first = files(site)
    onboard(site)
    assert files(site) == first

    site.edit(gates=[], key=[], columns={"day": {"type": "string", "header": "Day", "description": "As typed."}})
    site.contract.write_text("# Ask before changing.\n" + site.contract.read_text())
    dictionary, notebook, test = site.folder / DICTIONARY, site.folder / NOTEBOOK, site.folder / "tests/test_shop.py"
    described = "| `region` | `string` | yes | Sales *region*. |"
    dictionary.write_text(
        dictionary.read_text().replace("| `region` | `string` | yes |  |", described) + "\nMy notes.\n"
    )
    notebook.write_text(notebook.read_text().replace("table.frame.head()", "table.frame.tail()"))
    test.write_text(test.read_text() + "# mine\n")
    edited = files(site)
    site.deliver("people.csv", "id,name\n1,a\n")
    for _ in range(2):
        assert onboard(site, contact="ops@example.org") == 0
    assert all(part in dictionary.read_text() for part in (described, "My notes.", "As typed.", "ops@", "shop.people"))
    assert all(files(site)[name] == edited[name] for name in (NOTEBOOK, "tests/test_shop.py"))
    assert site.contract.read_text().startswith("# Ask before changing.")
    tables = contract(site).tables
    assert (tables["orders"].gates, tables["orders"].key, tables["people"].key) == ((), (), ("id",))

    dictionary.write_text(mine := dictionary.read_text().replace("### Gates", "### Our rules"))
    onboard(site, owner="Other")
    assert dictionary.read_text() == mine


def test_names_and_descriptions_stay_text(site):
    odd = 'a|b <i>x</i> *y* `z` [l](u) """ $1$\n# --- : {'
    site.deliver("o'dd.json", json.dumps([{"id": n, odd: odd, "inner": {odd: n}} for n in range(3)]))
    assert onboard(site, owner=odd, description=odd) == 0
    assert contract(site).description == odd
    page = MarkdownIt().enable("table").render((site.folder / DICTIONARY).read_text())
    assert not any(tag in page for tag in ("<i>", "<em>", "<code>z", 'href="u"'))
    assert "<td>a|b &lt;i&gt;x&lt;/i&gt; *y* `z` [l](u) &quot;&quot;&quot; $1$ # --- : {</td>" in page
    front = (site.folder / "skills/load-shop/SKILL.md").read_text().split("\n---\n")[0]
    assert YAML(typ="safe").load(front)["description"].startswith(" ".join(odd.split()))
    compile((site.folder / "tests/test_shop.py").read_text(), "test", "exec")
    nbformat.validate(nbformat.read(site.folder / NOTEBOOK, 4))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"key": "nope"}, "no column nope"),
        ({"renames": ["day=region"]}, "Two columns"),
        ({"renames": ["day"]}, "old=new"),
        ({"types": ["day=monkey"]}, "not a type"),
        ({"tenant": "marts"}, "raw data does not land"),
        ({"frequency": "often"}, "cron"),
    ],
)
def test_a_wrong_flag_writes_nothing(site, options, complaint):
    site.deliver("orders.csv", ORDERS)
    with pytest.raises(UsageError, match=complaint):
        onboard(site, **options)
    assert not files(site)


def test_a_key_that_repeats_fails_the_dry_run_and_can_be_changed(site):
    site.deliver("orders.csv", ORDERS)
    assert onboard(site, key="region") == 1
    assert onboard(site, key="order_id") == 0
    assert [name for name, c in contract(site).tables["orders"].columns.items() if c.required] == ["order_id"]


def test_a_loaded_table_gets_documents_but_no_new_shape(site):
    site.deliver("orders.csv", ORDERS)
    site.load()
    with pytest.raises(UsageError, match="loaded already"):
        onboard(site, renames=["region=area"])
    assert onboard(site) == 0
    assert contract(site).tables["orders"].key == () and contract(site).tables["orders"].gates


@pytest.mark.slow
def test_the_notebook_runs_clean_and_draws(site):
    from nbclient import NotebookClient

    rows = [
        {
            "id": n,
            "price": n**3 / 7,
            "same": 5,
            "kind": f"${n % 3}^$ 茶",
            "at": f"2024-01-{n % 28 + 1:02}",
            "tags": [n] * (n % 3),
        }
        for n in range(60)
    ]
    site.deliver("orders.jsonl", "\n".join(map(json.dumps, rows)))
    site.deliver("empty.csv", "a,b\n")
    onboard(site)
    path = site.folder / NOTEBOOK
    ran = NotebookClient(nbformat.read(path, 4), timeout=600, resources={"metadata": {"path": path.parent}}).execute()
    outputs = [output for cell in ran.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 5
    assert not [o.text for o in outputs if o.get("name") == "stderr" and "font cache" not in o.text]


@pytest.mark.slow
def test_load_offers_the_table_that_a_file_matches(site):
    site.deliver("orders.csv", ORDERS)
    site.load()
    stray = site.root / "download (3).csv"
    stray.write_text("region,ORDER ID,unit price,day\neast,99,1.5,x\n")

    hinted = site.run("load", stray, "--dry-run", "--json")
    assert "--dataset shop --table orders" in json.loads(hinted.stdout)["warnings"][0]
    assert json.loads(hinted.stdout)["tables"][0]["identifier"] == "raw.download_3.download_3"

    ours, theirs = pty.openpty()
    os.write(ours, b"yes\nyes\n")
    with subprocess.Popen(site.command("load", stray), stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        screen = b"".join(iter(lambda: _read(ours), b""))
    os.close(ours)
    assert process.returncode == 0 and b"matches raw.shop.orders (4 of 4 columns)" in screen
    assert (99, 1.5, "x", "east") in site.rows() and site.project.workspace.datasets.names() == ["shop"]


def _read(descriptor):
    try:
        return os.read(descriptor, 4096)
    except OSError:  # Linux's way to say that the other end is closed
        return b""


@pytest.mark.slow
def test_a_paged_api_is_onboarded_without_its_token(site, monkeypatch):
    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            first = "page=2" not in self.path
            rows = [{"id": n + 10 * first, "name": f"n{n}"} for n in range(5)]
            body = json.dumps({"next": f"{url}?page=2" if first else None, "results": rows}).encode()
            self.send_response(200 if "hush-hush-1" in self.headers.get("Authorization", "") else 401)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.setenv("SHOP_TOKEN", "hush-hush-1")
    with HTTPServer(("127.0.0.1", 0), Pages) as server:
        url = f"http://127.0.0.1:{server.server_port}/orders"
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            done = site.run("onboard", url, "--dataset", "shop", "--token-env", "SHOP_TOKEN")
            written = files(site)
            site.project.load("shop")
        finally:
            server.shutdown()
    assert done.returncode == 0 and "tests/test_shop.py" in written, done.stdout
    assert not any(b"hush-hush" in content or name.startswith("lake/") for name, content in written.items())
    assert len(site.rows()) == 10


def test_a_date_without_files_is_not_called_up_to_date(site):
    site.deliver("orders_2024-01-01.csv", ORDERS)
    site.load()
    assert "up to date" in repr(site.project.load("shop", date="2024-01-01"))
    report = site.project.load("shop", date="2024-01-02")
    assert "has no files dated 2024-01-02." in report.warnings[0] and "up to date" not in repr(report)


@pytest.mark.parametrize("key", ["id", "none"])
def test_a_scheduled_file_may_grow_but_loses_rows_only_when_told(site, key):
    rows = ["id,tags"] + [f"{number},x" for number in range(12)]
    site.deliver("orders.csv", "\n".join(rows[:5]))
    assert onboard(site, key=key, frequency="daily") == 0
    for length in (5, 5, 9, 13):
        site.deliver("orders.csv", "\n".join(rows[:length]))
        site.load()
        assert len(site.rows()) == length - 1
    site.deliver("orders.csv", "\n".join([rows[0], *rows[3:], "20,x", "21,x", "22,x"]))
    assert "removes 2 of 12 rows" in str(site.refused())
    site.load(on_changed_file="replace")
    assert len(site.rows()) == 13


@pytest.mark.parametrize("window", [100, 20])
def test_exports_that_repeat_earlier_rows_give_each_row_once(site, window):
    def export(day):
        ids = range(20 + 2 * day)[-window:]
        site.deliver(f"orders_2024-01-0{day}.csv", "order_id,size\n" + "".join(f"{n},{n % 3}\n" for n in ids))

    export(1)
    export(2)
    assert onboard(site, frequency="daily") == 0
    for day in (3, 4):
        export(day)
        site.load()
    assert sorted(row[0] for row in site.rows()) == list(range(28))[2 * (window == 20) :]


def test_a_parquet_fixture_keeps_look_alike_names_apart(site):
    record = {"A+": 1, "A-": 2, "Price ($)": 1.5, "at": "2024-01-31", "skills": [{"C": 1, "C++": {"x%": 2}}]}
    site.deliver("orders.json", json.dumps([record | {"id": number} for number in range(3)]))
    assert onboard(site) == 0 and (site.folder / "tests/test_shop.py").exists()
    (row, *_) = pq.read_table(site.folder / "tests/fixtures/shop/orders/rows.parquet").to_pylist()
    assert row == record | {"id": 0, "at": date(2024, 1, 31)}


@pytest.mark.parametrize(
    ("last_row", "flags", "readings"),
    [
        ("41,1.5,01/02/2024,north", {}, 1),
        ("41,1.5,01/02/2024,north", {"key": "none"}, 1),
        ("40,1.5,01/02/2024,north", {"key": "order_id"}, 1),
        ("41,1.5,01/02/2024,north", {"renames": ["region=area"]}, 2),
        ("41.0,1.5,01/02/2024,north", {"key": "order_id"}, None),
        ("41,1.75,01/02/2024,north", {"key": "order_id,unit_price"}, None),
        ("41,1.5", {"key": "order_id"}, 2),
    ],
)
def test_the_closing_dry_run_reads_nothing_again_unless_that_could_differ(site, monkeypatch, last_row, flags, readings):
    site.deliver("orders.csv", f"{ORDERS}{last_row}\n")
    reports, staged, stage, run_load = [], [], workers.stage, conversation.run_load
    monkeypatch.setattr(workers, "stage", lambda task, *rest: staged.append(task) or stage(task, *rest))
    monkeypatch.setattr(conversation, "run_load", lambda *given: reports.append(run_load(*given)) or reports[-1])
    status = onboard(site, **flags)
    count = sum(task.pieces[0].size > len(ORDERS) for task in staged)
    assert count == readings if readings else count > 1
    afresh = run_load(site.project.workspace, LoadRequest(dataset="shop", dry_run=True))
    assert status == afresh.exit_code and reports[0].errors == afresh.errors
    assert reports[0].tables == afresh.tables
