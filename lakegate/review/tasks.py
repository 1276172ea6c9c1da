"""Work that may take longer than a screen should. A screen shows what is ready, and asks again for the rest."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Generic, TypeVar

from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.load.request import Observer, Stage

Result = TypeVar("Result")


class PageTask(Observer, Generic[Result]):
    def __init__(self, pool: ThreadPoolExecutor, work: Callable[["PageTask[Result]"], Result]) -> None:
        self.at_stage: Stage | None = None
        self.share: float | None = None
        self.ended_at: float | None = None
        self.result: Result | None = None
        self.error = ""
        self.future: Future[None] = pool.submit(self._run, work)

    def _run(self, work: Callable[["PageTask[Result]"], Result]) -> None:
        try:
            with explained():
                self.result = work(self)
        except LakegateError as error:
            self.error = redact(str(error))
        finally:
            self.ended_at = time.monotonic()

    def stage(self, stage: Stage, table: str | None = None) -> None:
        self.at_stage, self.share = stage, None

    def progress(self, done: int, total: int) -> None:
        self.share = done / total if total else None


class PageTasks:
    """Keeps the answers of the last `most` tasks, each for some `seconds`."""

    def __init__(self, most: int, seconds: float) -> None:
        self._most, self._seconds = most, seconds
        self._pool, self._lock, self._tasks = ThreadPoolExecutor(2), threading.Lock(), dict[Hashable, PageTask[Any]]()

    def start(self, key: Hashable, work: Callable[[PageTask[Result]], Result]) -> PageTask[Result]:
        """Unless it is running, or its answer is kept. A failure is kept only long enough to be shown."""
        with self._lock:
            ended = [(one, task) for one, task in self._tasks.items() if task.ended_at and one != key]
            for one, _ in ended[: max(0, len(ended) + 1 - self._most)]:
                del self._tasks[one]
            task = self._tasks.pop(key, None)
            if not task or self._is_old(task):
                task = PageTask(self._pool, work)
            self._tasks = {one: other for one, other in self._tasks.items() if not self._is_old(other)} | {key: task}
            return task

    def find(self, key: Hashable) -> PageTask[Any] | None:
        return self._tasks.get(key)

    def forget(self) -> None:
        with self._lock:
            self._tasks = {}

    def _is_old(self, task: PageTask[Any]) -> bool:
        seconds = self._seconds if task.result is not None else min(self._seconds, 5)
        return task.ended_at is not None and time.monotonic() - task.ended_at > seconds


def await_briefly(*tasks: PageTask[Any] | None, seconds: float = 0.5) -> None:
    """A fault of lakegate's own in one of them is raised here."""
    for future in wait([task.future for task in tasks if task], seconds).done:
        future.result()
