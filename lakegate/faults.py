"""What is wrong with some data, as a value. The shell, JSON and Dagster only show it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Fault:
    file: str
    """With its member, sheet or page."""
    rule: str
    """What it breaks, in words."""
    line: int | None = None
    column: str | None = None
    cell: str | None = None
    """As the file has it. For a gate, which sees only typed rows, it is the value as text."""
    remedy: str = ""
    wanted: str = field(default="", compare=False)
    """What is allowed there, in words for whoever sent the file."""
    rival: str = field(default="", compare=False)
    """For a repeated key: the other file that has it."""

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else self.file

    def is_in(self, location: str) -> bool:
        """Whether it lies in that listed file."""
        return self.file == location or self.file.startswith((f"{location}/", f"{location}#"))

    def __str__(self) -> str:
        return " ".join(filter(None, (f"{self.place}: {self.rule}", self.remedy)))
