"""APIs in the shapes that services give them. Where a reply shows that there is more, all is loaded, or nothing."""

import pytest

IDS = [1, 2, 3, 4, 5]


def at(offset, ids=IDS):
    return [{"id": id_} for id_ in ids[int(offset) : int(offset) + 2]]


def on(page):
    return at(2 * (int(page) - 1))


def after(offset, value):
    return value if int(offset) + 2 < len(IDS) else None


def xml(records):
    return "".join(f"<entry><id>{record['id']}</id></entry>" for record in records)


# Each takes the parameters that its server knows, and gives a body or (body, headers).
FOLLOWED = {
    "offset and total": lambda offset=0: {"offset": int(offset), "limit": 2, "total": 5, "data": at(offset)},
    "offset as text": lambda offset=0: {"meta": {"offset": str(offset), "count": "5"}, "data": at(offset)},
    "offset, full page": lambda offset=0: {"offset": int(offset), "limit": 2, "count": 2, "data": at(offset)},
    "offset, has_more": lambda skip=0: {"skip": int(skip), "has_more": int(skip) < 4, "data": at(skip)},
    "Jira": lambda startAt=0: {"startAt": int(startAt), "maxResults": 2, "total": 5, "issues": at(startAt)},
    "SCIM": lambda startIndex=1: {
        "startIndex": int(startIndex),
        "totalResults": 5,
        "Resources": at(int(startIndex) - 1),
    },
    "Solr": lambda start=0: {"response": {"numFound": 5, "start": int(start), "docs": at(start)}},
    "ArcGIS": lambda resultOffset=0: (
        {"features": at(resultOffset)} | ({"exceededTransferLimit": True} if after(resultOffset, 1) else {})
    ),
    "PostgREST": lambda offset=0: (at(offset), {"Content-Range": f"{offset}-{int(offset) + 1}/5"}),
    "total_pages": lambda page=1: {"page": int(page), "total_pages": 3, "results": on(page)},
    "Laravel": lambda page=1: {"meta": {"current_page": int(page), "last_page": 3}, "data": on(page)},
    "Spring": lambda page=0: {"page": {"number": int(page), "totalPages": 3}, "data": on(int(page) + 1)},
    "pageNumber": lambda pageNumber=1: {"pageNumber": int(pageNumber), "totalCount": 5, "items": on(pageNumber)},
    "next_page": lambda page=1: {"next_page": int(page) + 1 if int(page) < 3 else None, "data": on(page)},
    "next as a block": lambda page=1: {
        "previous": {"page": int(page) - 1},
        "next": {"page": int(page) + 1} if int(page) < 3 else None,
        "pages": 3,
        "results": on(page),
    },
    "HubSpot": lambda after=0: {
        "results": at(after),
        "paging": {"next": {"after": int(after) + 2}} if int(after) < 3 else {},
    },
    "GitLab": lambda page=1: (on(page), {"X-Next-Page": int(page) + 1 if int(page) < 3 else "", "X-Total": 5}),
    "Salesforce": lambda at_=0: {
        "totalSize": 5,
        "done": not after(at_, 1),
        "nextRecordsUrl": after(at_, f"/query?at_={int(at_) + 2}"),
        "records": at(at_),
    },
    "OData": lambda at_=0: {"value": at(at_), "@odata.nextLink": after(at_, f"orders?at_={int(at_) + 2}")},
    "HAL": lambda p=1: {"_links": {"next": {"href": f"?p={int(p) + 1}"}} if int(p) < 3 else {}, "data": on(p)},
    "FHIR": lambda p=1: {"link": [{"relation": "next", "url": f"?p={int(p) + 1}"}] * (int(p) < 3), "entry": on(p)},
    "Google": lambda pageToken=0: {"items": at(pageToken), "nextPageToken": after(pageToken, f"{int(pageToken) + 2}")},
    "AWS": lambda NextToken=0: {"Items": at(NextToken), "NextToken": after(NextToken, f"{int(NextToken) + 2}")},
    "Reddit": lambda after="0": {"data": at(after), "after": str(int(after) + 2) if int(after) < 3 else None},
    "Relay": lambda after="0": {
        "data": at(after),
        "pageInfo": {"hasNextPage": int(after) < 3, "endCursor": str(int(after) + 2)},
    },
    "two relations": lambda p=1: (
        on(p),
        {"Link": f'<?p={int(p) + 1}>; rel="{"next last" if p == "2" else "next"}"'} if int(p) < 3 else {},
    ),
    "an odd Link": lambda p=1, f="": (
        on(p),
        {"Link": f'<?p=1>; rel=first, <?f=a,b;c&p={int(p) + 1}>; title="a=b; rel=x"; REL=Next'} if int(p) < 3 else {},
    ),
    "XML after a blank line": lambda p=1: (
        f'\n<?xml version="1.0"?><feed>{f"<next>?p={int(p) + 1}</next>" * (int(p) < 3)}{xml(on(p))}</feed>',
        {"Content-Type": "application/xml"},
    ),
    "Atom": lambda p=1: (
        (f'<feed><link rel="next" href="?p={int(p) + 1}"/>' if int(p) < 3 else "<feed>") + xml(on(p)) + "</feed>",
        {"Content-Type": "application/xml"},
    ),
}


def serve(web, api):
    def answer(request):
        known = api.__code__.co_varnames[: api.__code__.co_argcount]
        reply = api(**{name: value for name, value in request.query.items() if name in known})
        body, headers = reply if isinstance(reply, tuple) else (reply, {})
        return web.Reply(body.encode() if isinstance(body, str) else body, headers=headers)

    web.answer = answer
    return f"{web.url}/orders"


def ids_in(site):
    return sorted(row[0] for row in site.rows())


@pytest.mark.parametrize("style", FOLLOWED)
def test_a_reply_that_shows_the_way_is_followed_without_settings(site, web, style):
    site.load(serve(web, FOLLOWED[style]))
    assert ids_in(site) == IDS


@pytest.mark.parametrize(
    ("api", "paging", "first"),
    [
        (lambda offset=0: (at(offset), {"X-Total-Count": 5}), "offset", "offset=0"),
        (lambda offset=0: {"meta": {"count": 5}, "data": at(offset)}, "offset", "offset=0"),
        (lambda page=1: {"total_pages": 3, "data": on(page)}, "page", "page=1"),
        (lambda page=1: (on(page), {"X-WP-TotalPages": 3}), "page", "page=1"),
        (lambda page=1: {"hits": {"total": {"value": 5}, "hits": on(page)}}, "page", "page=1"),
        (lambda page=1: {"isLast": int(page) >= 3, "values": on(page)}, "page", "page=1"),
    ],
)
def test_a_reply_that_shows_more_but_no_way_is_refused_until_a_flag_or_the_address_shows_it(
    site, web, api, paging, first
):
    address = serve(web, api)
    assert "says that there are more records" in str(site.refused(address))
    assert site.load(address, paging=paging, dry_run=True).tables[0].rows_read == len(IDS)
    site.load(f"{address}?{first}")
    assert ids_in(site) == IDS


SHRINKING = {"0": IDS, "2": IDS[1:], "4": IDS[1:]}
GROWING = {"0": IDS, "2": [0, *IDS], "4": [0, *IDS]}


@pytest.mark.parametrize(
    ("api", "problem"),
    [
        (lambda: {"offset": 0, "total": 5, "data": at(0)}, "repeats the first"),
        (lambda offset=0: {"offset": offset, "total": 9, "data": at(offset)}, "states 9 records, and sent 5"),
        (lambda p=1: {"count": 5, "next": "?p=2" if p == 1 else None, "data": on(p)}, "states 5 records, and sent 4"),
        (lambda page=1: {"page": page, "pages": 9, "data": on(min(int(page), 2))}, "repeats the one before"),
        (
            lambda offset="0": {"offset": offset, "total": len(ids := SHRINKING[offset]), "data": at(offset, ids)},
            "sent 4",
        ),
        (lambda offset="0": {"offset": offset, "total": len(ids := GROWING[offset]), "data": at(offset, ids)}, "added"),
        (lambda: {"query_id": 7, "startAt": 0, "total": 5, "people": at(0)}, "reader: {records: KEY}"),
        (lambda: [{"page": 1, "pages": 3}, at(0)], "one page of several"),
        (lambda: {"data": at(0), "truncated": True}, "more records"),
        (lambda: {"Items": at(0), "LastEvaluatedKey": {"id": {"N": "2"}}, "Count": 2}, "more records"),
        (
            lambda page=1: {"page": page, "pages": 3, "data": [] if page == "2" else on(page)},
            "Page 2 of orders.json says",
        ),
    ],
)
def test_a_fetch_that_would_be_short_or_doubled_is_refused(site, web, api, problem):
    assert problem in str(site.refused(serve(web, api)))


@pytest.mark.parametrize(
    ("reply", "rows"),
    [
        ({"count": 2, "total": 2, "offset": 0, "limit": 2, "data": at(0)}, 2),
        ({"page": 1, "data": at(0), "next_update": "2024-01-01", "summary": {"total": 1200}}, 2),
        ({"page": 1, "total_pages": 1, "next": None, "data": at(0)}, 2),
        ({"has_more": False, "next_cursor": "x", "data": at(0)}, 2),
        ({"id": 1, "total": 99, "items": at(0)}, 1),
        ({"id": 1, "next": "/episodes/2", "pages": 300}, 1),
    ],
)
def test_a_reply_that_is_whole_takes_one_request(site, web, reply, rows):
    site.load(serve(web, lambda: reply))
    assert (len(site.rows()), len(web.requests)) == (rows, 1)


@pytest.mark.parametrize(("style", "start"), [("offset and total", "offset=2"), ("pageNumber", "pageNumber=2")])
def test_an_address_may_begin_at_a_later_page(site, web, style, start):
    site.load(f"{serve(web, FOLLOWED[style])}?{start}")
    assert ids_in(site) == IDS[2:]


def test_a_count_that_is_an_estimate_can_be_set_aside(site, web):
    address = serve(web, lambda p=1: {"total": 900, "next": f"?p={int(p) + 1}" if on(p) else None, "data": on(p)})
    assert "total: false" in str(site.refused(address))
    site.contract.parent.mkdir()
    site.contract.write_text(f"source: {address}\napi: {{total: false}}\n")
    site.project.load("shop")
    assert ids_in(site) == IDS


def test_pages_that_are_not_fetched_are_named(site, web):
    report = site.load(serve(web, FOLLOWED["Jira"]), paging="none")
    assert ids_in(site) == [1, 2] and ("The later pages of orders.json", "paging is none") in report.passed_over
