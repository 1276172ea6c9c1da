"""Rules of the project's own source that no linter has."""

import ast
import re
from collections import Counter
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
MODULES = [path for name in ("lakegate", "ingest_assets", "resources") for path in (CHECKOUT / name).rglob("*.py")]


def test_each_class_name_is_used_once():
    trees = (ast.parse(path.read_text("utf-8")) for path in MODULES)
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, uses in names.items() if uses > 1] == []


def test_only_the_migration_names_an_old_format():
    old = re.compile(r"first release|lakegate 0\.\d|\bformats? [12]\b|reading_rules (<|>|==)=? \d", re.IGNORECASE)
    assert [path for path in MODULES if path.parent.name != "migration" and old.search(path.read_text("utf-8"))] == []


def test_each_decision_has_the_home_that_the_architecture_names():
    model = (CHECKOUT / "docs/architecture.md").read_text("utf-8").partition("## The model")[2].partition("\n## ")[0]
    homes = re.findall(r"^\| [^|]+ \| `([^`]+)` \|", model, re.MULTILINE)
    assert len(homes) >= 8 and all((CHECKOUT / "lakegate" / home).exists() for home in homes)
