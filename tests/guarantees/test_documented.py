"""docs/guarantees.md names only tests that exist."""

import re
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_every_named_test_exists():
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", (TESTS.parent / "docs/guarantees.md").read_text("utf-8"))
    assert len(named) > 30
    assert [name for file, name in named if f"def {name}(" not in (TESTS / file).read_text("utf-8")] == []
