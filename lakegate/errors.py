"""The errors that users meet. Each message says what is wrong, where, and what to do."""

from lakegate.faults import Fault


class LakegateError(Exception):
    """A refusal or failure that is explained in full by its message."""

    exit_code = 1


class UsageError(LakegateError):
    """The call itself is wrong: a missing path, an unknown dataset, a bad option."""

    exit_code = 2


class BrokenContract(LakegateError):
    def __init__(self, message: str, dataset: str = "") -> None:
        super().__init__(message)
        self.dataset = dataset


class FaultyFile(LakegateError):
    """A refusal that a file is to blame for. Its message is of the first fault."""

    def __init__(self, fault: Fault, *others: Fault) -> None:
        super().__init__(fault, *others)
        self.faults = (fault, *others)

    def __str__(self) -> str:
        return str(self.faults[0])


class UnreadableFile(FaultyFile):
    """A file cannot be read as a whole: it is damaged, past a limit, or not what its name says."""

    def __init__(self, file: str, problem: str) -> None:
        super().__init__(Fault(file, problem))
        self.file, self.problem = file, problem

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.file, self.problem)


def missing_extra(feature: str, extra: str) -> LakegateError:
    return LakegateError(f'{feature} needs an extra: install lakegate with `pip install ".[{extra}]"`.')


class StaleCommit(Exception):
    """Someone else changed the table or its contract first. No user meets this one: the command plans again."""
