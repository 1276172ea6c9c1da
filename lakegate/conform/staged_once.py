"""Keeps what a trial load has staged, so that a dry run of the same files need not read them again."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pyarrow as pa

from lakegate.conform.column import Column
from lakegate.conform.task import Outcome, Task
from lakegate.readers.chunks import Span
from lakegate.sources.extents import Extent
from lakegate.sources.opening import Opener
from lakegate.sources.units import Unit

Cuts = dict[Unit, list[tuple[Span, tuple[Extent, ...]]]]


@dataclass(eq=False)
class StagedOnce:
    """Its files last as long as the folder of the tasks."""

    cuts: dict[tuple[Opener, int], Cuts] = field(default_factory=dict)
    """By the size of the spans."""
    _staged: dict[object, tuple[Task, Outcome]] = field(default_factory=dict)

    def add(self, task: Task, outcome: Outcome) -> None:
        self._staged[_place(task)] = task, outcome

    def take(self, task: Task) -> Outcome | None:
        """The outcome of the same task. The table may have been given a key since, where that changes no row."""
        tried, outcome = self._staged.pop(_place(task), (None, None))
        if not (tried and outcome) or outcome.mismatches:
            return None
        if _without_key(task) not in (_without_key(tried), _without_key(tried, _as_saved)):
            return None
        if tried.key_labels != task.key_labels and any(counts.rejected for counts in outcome.file_counts.values()):
            return None  # a rejected row is kept with its key
        for then, now in zip(tried.recipe.columns, task.recipe.columns, strict=True):
            has_many_spellings = (
                now.name in outcome.respelled or pa.types.is_floating(now.dtype) or now.dtype.num_fields
            )
            if then.key != now.key and has_many_spellings:
                return None
        return outcome


def _place(task: Task) -> object:
    first = task.pieces[0]
    return task.recipe.stated_in, first.unit, first.span and first.span.start


def _without_key(task: Task, change: Callable[[Column], Column] = lambda column: column) -> Task:
    recipe = replace(task.recipe, columns=tuple(replace(change(column), key=False) for column in task.recipe.columns))
    return replace(task, recipe=recipe, key_labels={}, temporary=None)


def _as_saved(column: Column) -> Column:
    """A contract does not say what a guess was watched for. That could only have led to a mismatch."""
    return replace(column, undecided=None, doubt=None, telling_versions=(), fields=tuple(map(_as_saved, column.fields)))
