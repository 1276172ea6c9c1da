from lakegate.onboarding.scaffold import scaffold
from lakegate.upkeep.doctor import check_up


def test_init_makes_a_healthy_project_and_changes_no_file(site):
    own = {"definitions.py": "mine = 1\n", ".gitignore": "mine\n"}
    for name, text in own.items():
        (site.folder / name).write_text(text)
    done = site.run("init", check=True)
    assert {name: (site.folder / name).read_text() for name in own} == own
    assert "Add .env" in done.stderr
    assert "lakegate_definitions.py" in (site.folder / "workspace.yaml").read_text()
    assert [finding for finding in check_up(site.folder) if finding.status == "fault"] == []
    assert not any(scaffold(site.folder).values())
