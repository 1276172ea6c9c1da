"""Counties that send their results each month. Some files are loaded, and others wait for each kind of reason."""

import io
from contextlib import suppress

import openpyxl

from lakegate import LoadRefused

CONTRACT = """\
results:
  description: One row for each ward and party.
  files: ["{county}/results_{month}*"]
  scope: [county, month]
  key: [county, month, ward, party]
  gates:
    - {check: allowed, column: party, values: [red, blue]}
    - {check: range, column: votes, min: 0}
    - {check: complete, column: county, values: [clay, cook, lake, pike], per: month, severity: warn}
  columns:
    county: string
    month: string
    ward: {type: string, required: true}
    party: string
    votes: {type: long, description: Valid ballots only.}
"""
GOOD = "ward,party,votes\nNorth,red,10\nNorth,blue,20\nSouth,red,30\n"


def workbook(*rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(content)
    return content.getvalue()


def load_each(site):
    with suppress(LoadRefused):
        site.project.load("shop", each_file=True)


def hold_election(site):
    site.state_tables(CONTRACT)
    for county in ("clay", "cook", "lake", "pike"):
        site.deliver(f"{county}/results_2024-01.csv", GOOD)
    site.load(note="January, as certified")
    rows = ["North", "red", 11], ["North", "green", 21], ["South", "red", -31], ["South", "blue", 41]
    title = ["Clay County: February results"], []
    site.deliver("clay/results_2024-02.xlsx", workbook(*title, ["Ward", "Party", "Votes"], *rows))
    site.deliver("cook/results_2024-02.csv", GOOD.replace("votes", "ballots"))
    site.deliver("lake/results_2024-01.csv", GOOD.replace("20", "25").replace("South", "East"))
    site.deliver("lake/results_2024-02.csv", GOOD + "South,blue,5\n")
    site.deliver("turnout.csv", "place,share\nNorth,0.6\n")
    load_each(site)
