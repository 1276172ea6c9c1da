import subprocess
import sys

import pytest

PAGE = 4


@pytest.mark.slow
def test_an_engineer_onboards_an_api_and_a_folder_and_their_schedules_run_for_a_week(site, lakegate, web):
    tickets, outage = [{"id": number, "state": "open", "note": number % 2 or None} for number in range(10)], set()

    def newest_first(request):
        if (page := int(request.query.get("page", 1))) in outage:
            return web.Reply(status=403)
        more = f"{web.url}/tickets?page={page + 1}" if page * PAGE < len(tickets) else None
        return {"count": len(tickets), "next": more, "results": tickets[::-1][(page - 1) * PAGE : page * PAGE]}

    def deliver(day):
        rows = "".join(f"{day}{number},{number % 2 or ''}\n" for number in range(3))
        site.deliver(f"orders_2024-01-0{day}.csv", "order_id,note\n" + rows)

    web.answer = newest_first
    deliver(1)
    for source, name in ((f"{web.url}/tickets", "desk"), (site.source, "shop")):
        lakegate("onboard", source, "--dataset", name, "--owner", "Ops", "--frequency", "daily", "--yes")
    tested = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=site.folder, capture_output=True, text=True)
    assert "4 passed" in tested.stdout, tested.stdout

    # The very first load stops half-way, and goes on from its checkpoint.
    outage.add(3)
    assert "--resume-from" in lakegate("load", "desk", status=1)
    outage.clear()
    web.requests.clear()
    lakegate("load", "desk", "--resume-from", "latest")
    assert [request.query for request in web.requests] == [{"page": "3"}]

    for day in range(2, 8):
        if day != 5:  # nothing happens on one day
            tickets += [{"id": len(tickets) + number, "state": "open", "note": None} for number in range(day)]
            tickets[day]["state"] = "closed"
            deliver(day)
        lakegate("load")
    assert "no files dated 2024-01-05" in lakegate("load", "shop", "--date", "2024-01-05")
    expected = [(ticket["id"], ticket["state"]) for ticket in tickets]
    assert lakegate.sql("SELECT id, state FROM desk.tickets ORDER BY id") == expected
    assert lakegate.sql("SELECT count(*), count(DISTINCT order_id) FROM shop.orders") == [(18, 18)]

    # The API forgets its old tickets for a day. The table does not, and the next day's load goes through.
    forgotten, tickets[:5] = tickets[:5], []
    assert "5 " in lakegate("load", "desk", status=1)
    tickets[:0] = [*forgotten, {"id": 99, "state": "open", "note": None}]
    lakegate("load", "desk")
    assert lakegate.sql("SELECT id, state FROM desk.tickets ORDER BY id") == [*expected, (99, "open")]
    lakegate("verify")


@pytest.mark.slow
def test_dagsters_schedule_follows_a_growing_api_that_has_no_key(site, lakegate, web):
    import dagster as dg

    from ingest_assets import build_definitions

    events = [{"kind": "click", "size": number % 2} for number in range(6)]

    def page(request):
        start = int(request.query.get("offset", 0))
        return {"offset": start, "total": len(events), "results": events[start : start + PAGE]}

    web.answer = page
    lakegate("onboard", f"{web.url}/events", "--dataset", "shop", "--frequency", "daily", "--yes")
    definitions = build_definitions(site.folder)
    (tick,) = definitions.resolve_schedule_def("shop_schedule").evaluate_tick(dg.build_schedule_context()).run_requests
    for more in (0, 1, 0, 5):
        events[:0] = [{"kind": "click", "size": 1}] * more
        assert definitions.resolve_job_def("shop_load").execute_in_process(tick.run_config).success
        assert sorted(site.rows("events")) == sorted((event["kind"], event["size"]) for event in events)
