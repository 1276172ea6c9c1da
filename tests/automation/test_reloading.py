from lakegate.automation.serving.dagster_process import Reloader


def test_dagster_is_reloaded_once_for_each_change(dagster, site, listener):
    address, received = listener
    reloader, unheard = Reloader(site.folder, address), Reloader(site.folder, f"{address}/gone")
    assert not reloader.reload_if_stale()
    (site.folder / "datasets" / "other.yaml").write_text("source: there\n")
    assert [reloader.reload_if_stale(), reloader.reload_if_stale()] == [True, False]
    assert [unheard.reload_if_stale(), unheard.reload_if_stale()] == [False, False]
    assert len(received) == 3
