"""The files that `lakegate init` puts in a project. It never changes one that is there."""

import os
import shutil
from pathlib import Path

from lakegate.lake.settings import SETTINGS_FILE
from lakegate.onboarding.rendering import render


def definitions_file(folder: Path) -> str:
    """The usual name, unless a file of the user's own has it."""
    usual = folder / "definitions.py"
    taken = usual.exists() and b"ingest_assets" not in usual.read_bytes()
    return "lakegate_definitions.py" if taken else usual.name


def scaffold(folder: Path) -> dict[str, bool]:
    """For each of a project's files and folders, whether it had to be made."""
    definitions = definitions_file(folder)
    made = {f"{name}/": not (folder / name).exists() for name in ("datasets", "staging")}
    for name in made:
        (folder / name).mkdir(parents=True, exist_ok=True)
    templates = {definitions: "definitions.py", ".gitignore": "gitignore"}
    for name in (SETTINGS_FILE, definitions, "workspace.yaml", ".gitignore"):
        made[name] = not os.path.lexists(folder / name)
        if made[name]:
            (folder / name).write_text(render(templates.get(name, name), definitions=definitions), "utf-8")
    return made


def add_example(project: Path) -> dict[str, bool]:
    """The example's contract and files, each with whether it is new."""
    made = {}
    for name in ("datasets/shop.yaml", "examples/shop"):
        source, target = Path(__file__).with_name("example") / name, project / name
        made[name] = not os.path.lexists(target)
        if made[name]:
            target.parent.mkdir(exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)
    return made
