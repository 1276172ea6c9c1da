import io
import time

import openpyxl
import pytest

from tests.review.election import GOOD, hold_election, load_each


def votes(site, county, month="2024-02"):
    query = f"SELECT votes FROM raw.shop.results WHERE county = '{county}' AND month = '{month}' ORDER BY 1"
    return list(site.project.sql(query)["votes"])


def waiting(site):
    return sorted(one.relative for one in site.project.waiting())


def uploads(site):
    return [path.name for path in (site.folder / "staging").rglob("*") if path.is_file()]


def test_an_empty_project_says_what_to_do_and_stays_empty(site, reviewer):
    assert all("lakegate load FOLDER" in reviewer.open(f"/review/{one}").text for one in ("", "tables", "deliver"))
    assert reviewer.open("/").answer.url.path == "/review/" and not list(site.folder.iterdir())


def test_the_inbox_says_why_each_file_waits_and_who_has_not_sent(site, reviewer):
    hold_election(site)
    site.edit("results", gates=[{"check": "freshness", "max_age": "1s"}])
    (site.contract.parent / "other.yaml").write_text("tabels: {}")
    time.sleep(1)
    inbox = reviewer.open()
    assert inbox.texts("//ul[@class='inbox']/li/span") == [
        "In line 5, party needs one of: red, blue; the file has 2 faults.",
        "Its columns differ from the usual ones: ballots is new, votes is missing.",
        "It would take the place of rows that are loaded already.",
        "No table takes a file of this name or kind.",
    ]
    assert inbox.texts("//table[@class='senders']//tr") == [
        "Sender2024-022024-01",
        "pike ✕ missing ✓ loaded",
        "clay ⚠ waits ✓ loaded",
        "cook ⚠ waits ✓ loaded",
        "lake ✓ loaded ⚠ correction waits",
    ]
    assert "has gone silent" in inbox.text and "other.yaml, line 1" in inbox.text
    assert reviewer.follow(inbox, "correction waits").status == 200


def test_feedback_comes_back_corrected_and_takes_the_files_place(site, reviewer):
    hold_election(site)
    ready = reviewer.press(reviewer.file("clay"), "Get the feedback")
    download = reviewer.client.get(f"{ready.answer.url}?download=1")
    book, content = openpyxl.load_workbook(io.BytesIO(download.content)), io.BytesIO()
    book.worksheets[1]["B5"], book.worksheets[1]["C6"] = "blue", 31
    book.save(content)
    trial = reviewer.press(reviewer.file("clay"), "Check it", ("Kopie von x.xlsx", content.getvalue()))
    assert "4 rows added" in trial.text and votes(site, "clay") == [] and ".uploads" not in trial.text
    assert "is loaded" in reviewer.press(trial, "Load it", who="Ana", note="second try").text
    assert votes(site, "clay") == [11, 21, 31, 41] and site.project.history("shop")[0].note == "Ana: second try"
    load_each(site)
    assert not any("clay" in name for name in waiting(site)) and uploads(site) == [] and len(votes(site, "clay")) == 4
    site.require_provable()


@pytest.mark.parametrize("name", ["orders.csv", "fixed at last.csv"])
def test_a_plain_correction_of_a_changed_file_doubles_nothing(site, reviewer, name):
    site.state_tables("orders: {gates: [{check: range, column: qty, min: 0}], columns: {id: long, qty: long}}")
    site.deliver("orders.csv", "id,qty\n1,1\n")
    site.load()
    site.deliver("orders.csv", "id,qty\n1,1\n2,-2\n")
    load_each(site)
    trial = reviewer.press(reviewer.file("orders"), "Check it", (name, b"id,qty\n1,1\n2,2\n"))
    waits = reviewer.follow(reviewer.press(trial, "Put it in the inbox"), "Open")
    assert "1 row added, 0 changed, 0 removed" in waits.text and "is accepted" in reviewer.press(waits, "Accept").text
    load_each(site)
    assert (site.rows(), waiting(site), uploads(site)) == ([(1, 1), (2, 2)], [], [])


def test_a_renamed_column_gets_its_alias_and_a_new_one_does_not(site, reviewer):
    hold_election(site)
    site.deliver("pike/results_2024-02.csv", "ward,party,Stimmen (gültig)\nNorth,red,7\n")
    load_each(site)
    screen = reviewer.file("pike")
    (renamed,) = screen.tree.xpath("//option[contains(., 'renamed')]/@value")
    assert "is accepted" in reviewer.press(screen, "Accept", renamed=renamed).text and votes(site, "pike") == [7]
    assert "Stimmen (gültig)" in site.contract.read_text() and len(site.types("results")) == 5
    assert "is accepted" in reviewer.press(reviewer.file("cook"), "Accept", renamed="new").text
    assert votes(site, "cook") == [None] * 3 and "ballots" in site.types("results")


def test_the_shell_renames_too_and_writes_no_alias_for_a_file_that_still_fails(site):
    hold_election(site)
    site.deliver("pike/results_2024-02.csv", "ward,party,count\nNorth,red,-7\n")
    load_each(site)
    before = site.state()
    assert "below 0" in site.run("accept", "pike/results_2024-02.csv", "--rename", "votes=count").stderr
    assert "in the place of ward" in site.run("accept", "cook/results_2024-02.csv", "--rename", "ward=ballots").stderr
    assert site.project.accept("cook/results_2024-02.csv", True, {"votes": "ballots"}).effects[0].added == 3
    assert site.state() == before
    site.run("accept", "cook/results_2024-02.csv", "--rename", "votes=ballots", check=True)
    assert votes(site, "cook") == [10, 20, 30]


def test_a_changed_file_shows_its_rows_and_is_accepted_as_it_was_shown(site, reviewer):
    hold_election(site)
    screen = reviewer.file("lake")
    assert "1 row added, 1 changed, 1 removed" in screen.text and "20 → 25" in screen.text
    assert "whose key" in reviewer.follow(screen, "As a new delivery").text
    assert "is accepted" in reviewer.press(screen, "Accept").text and votes(site, "lake", "2024-01") == [10, 25, 30]


def test_a_stray_file_becomes_a_table_and_a_declined_one_leaves_with_its_note(site, reviewer):
    hold_election(site)
    assert "is accepted" in reviewer.press(reviewer.file("turnout"), "Accept").text and len(site.rows("turnout")) == 1
    assert "is declined" in reviewer.press(reviewer.file("clay"), "Decline", note="a draft").text
    assert "a draft" in reviewer.open("/review/tables/results").text and len(waiting(site)) == 2


@pytest.mark.parametrize("button", ["Accept", "Decline"])
@pytest.mark.parametrize("changed", ["file", "table", "contract"])
def test_nothing_is_done_once_what_the_page_showed_has_changed(site, reviewer, button, changed):
    site.state_tables("orders: {columns: {id: long}}")
    site.deliver("orders_a.csv", "id,note\n1,x\n")
    load_each(site)
    screen = reviewer.file("orders_a")
    if changed == "file":
        site.deliver("orders_a.csv", "id,other\n2,y\n")
    elif changed == "table":
        site.load(site.deliver("orders_b.csv", "id\n3\n"))
    else:
        site.edit(key=["id"])
    before = site.state()
    assert "has changed since that page was drawn, so nothing was done" in reviewer.press(screen, button).text
    assert site.state() == before and waiting(site) == ["orders_a.csv"]


def test_a_delivery_is_judged_first_and_takes_its_sender_from_the_form(site, reviewer):
    hold_election(site)
    assert "Say which county" in reviewer.upload("results_2024-02.csv", GOOD).text
    discarded = reviewer.upload("results_2024-02.csv", GOOD + "East,red,-1\n", folder_county="pike")
    assert "It would be refused. In line 5, votes needs" in discarded.text and len(waiting(site)) == 4
    reviewer.press(discarded, "Discard")
    assert uploads(site) == []
    trial = reviewer.upload("results_2024-02.csv", GOOD, folder_county="pike")
    reviewer.press(reviewer.file("lake"), "Accept")
    assert "has changed since" in reviewer.press(trial, "Load it").text and votes(site, "pike") == []
    assert "is loaded" in reviewer.press(reviewer.open(trial.answer.url), "Load it").text
    assert votes(site, "pike") == [10, 20, 30] and "no longer here" in reviewer.open(trial.answer.url).text


def test_a_stray_file_of_a_dataset_with_masks_is_neither_shown_nor_made_a_plain_table(site, reviewer):
    site.configure({"LAKEGATE_MASK_KEY": "a long and random text"})
    site.state_tables("people: {columns: {id: long, ssn: {type: string, mask: hash}}}")
    site.deliver("people.csv", "id,ssn\n1,x\n")
    site.load()
    trial = reviewer.upload("Leute.csv", "id,ssn\n2,SECRET\n")
    screen = reviewer.follow(reviewer.press(trial, "Put it in the inbox"), "Open")
    assert "SECRET" not in trial.text + screen.text and "As a new table" not in screen.text
    assert "is accepted" in reviewer.press(screen, "Accept").text
    assert (
        len(site.project.tables()) == 1 and len(site.rows("people")) == 2 and "SECRET" not in str(site.rows("people"))
    )


def test_the_preview_follows_the_rename_and_shows_the_rows_that_go(site, reviewer):
    hold_election(site)
    site.deliver("pike/results_2024-01.csv", "ward,party,count\nNorth,red,10\nNorth,blue,21\n")
    load_each(site)
    screen = reviewer.file("pike")
    assert "count is new, votes is missing, and it would take the place of loaded rows" in screen.text
    screen = reviewer.open(f"{screen.answer.url}?renamed=votes count")
    assert "0 rows added, 1 changed, 1 removed" in screen.text and "20 → 21" in screen.text
    assert "3 earlier replaced" in reviewer.press(screen, "Accept", renamed="votes count").text
    site.project.rollback("shop")
    assert [load.kind for load in site.project.history("shop")][:2] == ["rollback", "accept"]


def test_one_senders_new_column_is_not_asked_of_the_others(site, reviewer):
    hold_election(site)
    site.deliver("pike/results_2024-02.csv", "ward,party,votes,note\nNorth,red,7,late\n")
    load_each(site)
    reviewer.press(reviewer.file("pike"), "Accept")
    site.deliver("lake/results_2024-03.csv", GOOD)
    load_each(site)
    assert votes(site, "lake", "2024-03") == [10, 20, 30]


@pytest.mark.parametrize("door", ["disk", "upload"])
def test_a_correction_is_loaded_with_the_files_that_waited_for_it(site, reviewer, door):
    site.state_tables("orders: {mode: snapshot, key: [id], gates: [{check: range, column: qty, min: 0}]}")
    for month, qty in enumerate((1, -2, 3), 1):
        site.deliver(f"orders_2024-0{month}.csv", f"id,qty\n1,{qty}\n")
        load_each(site)
    if door == "disk":
        site.deliver("orders_2024-02.csv", "id,qty\n1,2\n")
    screen = reviewer.file("orders_2024-02")
    if door == "upload":
        screen = reviewer.press(screen, "Check it", ("fixed.csv", b"id,qty\n1,2\n"))
    assert "is loaded" in reviewer.press(screen, "Load it" if door == "upload" else "Check it, and load").text
    assert (site.rows(), waiting(site)) == ([(1, 3)], [])
    assert not [finding for finding in site.project.verify().findings if "uploads" in finding.subject]


def test_a_file_waits_again_once_its_decline_is_rolled_back(site):
    hold_election(site)
    site.project.decline("clay/results_2024-02.xlsx")
    site.project.rollback("shop")
    load_each(site)
    assert "clay/results_2024-02.xlsx" in waiting(site)


@pytest.mark.parametrize("name", ["st.louis.tsv", "St.Louis (2).CSV", "st.louis_final.txt"])
def test_a_files_suffix_is_no_part_of_its_sender(site, name):
    site.state_tables("orders: {files: ['{office}*'], scope: [office], on_changed_file: replace}")
    for one, qty in (("st.louis.csv", 1), (name, 2)):
        site.deliver(one, f"id,qty\n1,{qty}\n")
        site.load()
    assert site.project.sql("SELECT lower(office), qty FROM raw.shop.orders").rows() == [("st.louis", 2)]
