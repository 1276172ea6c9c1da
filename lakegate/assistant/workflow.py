"""The SKILL.md that teaches an assistant the workflow. Reading it needs no extra."""

from importlib.resources import files


def skill_text() -> str:
    return (files("lakegate.assistant") / "SKILL.md").read_text("utf-8")
