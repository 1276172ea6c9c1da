"""United States lobbying disclosures: House XML, Senate JSON and members' press releases.

The keys that bridge the sources are columns of their own. A House filing's senateID is the Senate's registrant id and
client id with a hyphen between them, so it joins the Senate's filings on (senate_registrant_id, senate_client_id).
A press release joins whatever else names a member on bioguide_id.
"""

from lakegate.mappers import child_id, day, fields, filled, flag, integer, moment, money, strip

NAME = "lobbying"
DESCRIPTION = "Lobbying filings of the House and the Senate, and press releases of members of Congress."

SOURCES = [
    {"id": "senate", "format": "json_array", "glob": "senate/{year}/*.json", "mapper": "map_senate_filing"},
    {"id": "house", "format": "xml_dir", "glob": "house/{year}_*", "mapper": "map_house_filing"},
    {"id": "press", "format": "jsonl", "glob": "press/{year}-*.jsonl", "mapper": "map_press_release"},
]

BRIDGE = {"senate_registrant_id": "BIGINT", "senate_client_id": "BIGINT"}
AMOUNTS = {"income": "DECIMAL(15,2)", "expenses": "DECIMAL(15,2)"}
ACTIVITY = {
    "activity_id": "VARCHAR PRIMARY KEY",
    "filing_id": "VARCHAR",
    "issue_code": "VARCHAR",
    "description": "VARCHAR",
    "agencies": "VARCHAR",
}
LOBBYIST = {
    "filing_id": "VARCHAR",
    "activity_id": "VARCHAR",
    "first_name": "VARCHAR",
    "last_name": "VARCHAR",
    "covered_position": "VARCHAR",
    "is_new": "BOOLEAN",
}
TABLES = {
    "house_filings": {
        "columns": {
            "filing_id": "VARCHAR PRIMARY KEY",
            "form": "VARCHAR",
            "house_id": "VARCHAR",
            **BRIDGE,
            "registrant_name": "VARCHAR",
            "registrant_zip": "VARCHAR",
            "client_name": "VARCHAR",
            "filing_year": "INTEGER",
            "filing_type": "VARCHAR",
            **AMOUNTS,
            "signed_at": "TIMESTAMP",
        }
    },
    "house_activities": {"columns": ACTIVITY},
    "house_lobbyists": {"columns": LOBBYIST},
    "senate_filings": {
        "columns": {
            "filing_id": "VARCHAR PRIMARY KEY",
            **BRIDGE,
            "client_name": "VARCHAR",
            "filing_year": "INTEGER",
            "filing_type": "VARCHAR",
            **AMOUNTS,
            "posted_at": "TIMESTAMPTZ",
        }
    },
    "senate_registrants": {
        "columns": {"senate_registrant_id": "BIGINT PRIMARY KEY", "name": "VARCHAR", "state": "VARCHAR"}
    },
    "senate_activities": {"columns": ACTIVITY},
    "senate_lobbyists": {"columns": {"lobbyist_id": "BIGINT", **LOBBYIST}},
    "press_releases": {
        "columns": {
            "url": "VARCHAR PRIMARY KEY",
            "bioguide_id": "VARCHAR",
            "member_name": "VARCHAR",
            "published_on": "DATE",
            "title": "VARCHAR",
            "text": "VARCHAR",
        }
    },
}
INDEXES = [
    ("house_filings", list(BRIDGE)),
    ("senate_filings", list(BRIDGE)),
    ("house_activities", ["filing_id"]),
    ("senate_activities", ["filing_id"]),
    ("press_releases", ["bioguide_id"]),
]
HOUSE_FORMS = {"LOBBYINGDISCLOSURE1": "LD-1", "LOBBYINGDISCLOSURE2": "LD-2"}


def map_house_filing(root, path):
    if root.tag not in HOUSE_FORMS:
        return {}
    filing_id, form = path.stem, fields(root)  # only the file's name has the filing's id
    registrant_id, _, client_id = form.get("senateID", "").partition("-")
    filing = {
        "filing_id": filing_id,
        "form": HOUSE_FORMS[root.tag],
        "house_id": form.get("houseID"),
        "senate_registrant_id": integer(registrant_id),
        "senate_client_id": integer(client_id),
        "registrant_name": form.get("organizationName"),
        "registrant_zip": form.get("zip"),
        "client_name": form.get("clientName"),
        "filing_year": integer(form.get("reportYear")),
        "filing_type": form.get("reportType"),
        "income": money(form.get("income")),
        "expenses": money(form.get("expenses")),
        "signed_at": moment(form.get("signedDate"), "%m/%d/%Y %I:%M:%S %p", "%m/%d/%Y"),
    }
    # A registration names its lobbyists and issues once; a report names them for each activity.
    activities, lobbyists = [], house_lobbyists(root, filing_id, None)
    for position, element in enumerate(root.iterfind("alis/*")):
        activity_id, activity = child_id(filing_id, "activity", position), fields(element)
        descriptions = (strip(issue.text) for issue in element.iterfind("specific_issues/description"))
        row = {
            "activity_id": activity_id,
            "filing_id": filing_id,
            "issue_code": activity.get("issueAreaCode") or strip(element.text),
            "description": "\n".join(filter(None, descriptions)) or form.get("specific_issues"),
            "agencies": activity.get("federal_agencies"),
        }
        named = house_lobbyists(element, filing_id, activity_id)
        if named or row["issue_code"] or (len(element) and filled([row], "description", "agencies")):
            activities.append(row)
        lobbyists += named
    return {"house_filings": [filing], "house_activities": activities, "house_lobbyists": lobbyists}


def house_lobbyists(parent, filing_id, activity_id):
    people = filled(map(fields, parent.iterfind("lobbyists/lobbyist")), "lobbyistFirstName", "lobbyistLastName")
    return [
        {
            "filing_id": filing_id,
            "activity_id": activity_id,
            "first_name": person.get("lobbyistFirstName"),
            "last_name": person.get("lobbyistLastName"),
            "covered_position": person.get("coveredPosition"),
            "is_new": flag(person.get("lobbyistNew")),
        }
        for person in people
    ]


def map_senate_filing(record, path):
    filing_id, registrant, client = record["filing_uuid"], record["registrant"], record["client"]
    filing = {
        "filing_id": filing_id,
        "senate_registrant_id": registrant["id"],
        "senate_client_id": integer(client.get("client_id")),
        "client_name": strip(client.get("name")),
        "filing_year": record["filing_year"],
        "filing_type": record["filing_type"],
        "income": money(record.get("income")),
        "expenses": money(record.get("expenses")),
        "posted_at": moment(record.get("dt_posted")),
    }
    activities, lobbyists = [], []
    for position, activity in enumerate(record.get("lobbying_activities") or ()):
        ids = {"activity_id": child_id(filing_id, "activity", position), "filing_id": filing_id}
        agencies = ", ".join(entity["name"] for entity in activity.get("government_entities") or ())
        activities.append(
            {
                **ids,
                "issue_code": activity.get("general_issue_code"),
                "description": strip(activity.get("description")),
                "agencies": strip(agencies),
            }
        )
        lobbyists += [
            {
                **ids,
                "lobbyist_id": entry["lobbyist"]["id"],
                "first_name": strip(entry["lobbyist"].get("first_name")),
                "last_name": strip(entry["lobbyist"].get("last_name")),
                "covered_position": strip(entry.get("covered_position")),
                "is_new": entry.get("new"),
            }
            for entry in activity.get("lobbyists") or ()
        ]
    return {
        "senate_filings": [filing],
        # Every filing repeats its registrant; the key keeps the first.
        "senate_registrants": [
            {"senate_registrant_id": registrant["id"], "name": registrant["name"], "state": registrant.get("state")}
        ],
        "senate_activities": activities,
        "senate_lobbyists": lobbyists,
    }


def map_press_release(record, path):
    member = record.get("member") or {}
    release = {
        "url": record["url"],
        "bioguide_id": member.get("bioguide_id"),
        "member_name": strip(member.get("name")),
        "published_on": day(record.get("date")),
        "title": strip(record.get("title")),
        "text": strip(record.get("text")),
    }
    return {"press_releases": filled([release], "title", "text")}
