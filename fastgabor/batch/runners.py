"""The ordered map over batches, and the plainest of the three runners that it works on.

A runner decides where work is done, and never what is done. So all three give the same results.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..images.collection import Item
from .stacks import ON_THREADS


class Batch(NamedTuple):
    """Some items of a job."""

    items: Sequence[Item]
    #: Their places among the job's inputs.
    indices: Sequence[int]
    #: Where their rows go in the store, if that is known before they are made.
    first_row: int = 0


#: What a runner maps. It is given the runner to use in the process where it finds itself.
type Task[R] = Callable[[LocalRunner, Batch], R]
#: Starts the work on one input, and returns a function that waits for the result.
type Starter[T, R] = Callable[[T], Callable[[], R]]


def ordered_map[T, R](
    start: Starter[T, R], inputs: Iterable[T], window: Callable[[], int]
) -> Iterator[R]:
    """The result for each input in turn, with the work on the next `window()` under way.

    `Executor.map` has a fixed window, whereas a cluster's follows its workers as they come and go.
    """
    pending: deque[Callable[[], R]] = deque()
    for one in inputs:
        pending.append(start(one))
        while len(pending) > window():
            yield pending.popleft()()
    while pending:
        yield pending.popleft()()


class Runner:
    """Somewhere to run tasks."""

    def map[R](self, task: Task[R], batches: Iterable[Batch]) -> Iterator[R]:
        """The task's result for each batch, in order."""
        return ordered_map(self._starter(task), batches, self._window)

    def close(self) -> None:
        """Drop the work in hand. It may be called twice."""

    def _starter[R](self, task: Task[R]) -> Starter[Batch, R]:
        raise NotImplementedError

    def _window(self) -> int:
        """How many batches to start beyond the one that is awaited."""
        raise NotImplementedError


class LocalRunner(Runner):
    """A runner whose tasks run in this process, and use it to spread a batch over the cores."""

    #: The threads that the loops within one share may use.
    n_jobs: int | None
    #: For the stacks that are loaded through `call`.
    stack_limits = ON_THREADS

    def each_share[R](
        self, function: Callable[[Sequence[Item]], R], items: Sequence[Item]
    ) -> dict[int, R]:
        """Cut a batch into shares, and give `function(share)` by the index where each starts."""
        raise NotImplementedError

    def call[R](
        self, function: Callable[..., R], items: Sequence[Item], *arguments: Any, **callbacks: Any
    ) -> R:
        """`function(items, *arguments, **callbacks, n_jobs=...)`, wherever files are best read.

        The function and its arguments must pickle. The callbacks are called in this process.
        """
        raise NotImplementedError


class ThreadRunner(LocalRunner):
    """Takes one batch at a time, whole. The loops within it run on the shared thread pool."""

    def __init__(self, n_jobs: int | None) -> None:
        self.n_jobs = n_jobs

    def _starter[R](self, task: Task[R]) -> Starter[Batch, R]:
        # The caller does the work itself, when it asks for the result.
        return lambda batch: partial(task, self, batch)

    def _window(self) -> int:
        return 0

    def each_share[R](
        self, function: Callable[[Sequence[Item]], R], items: Sequence[Item]
    ) -> dict[int, R]:
        return {0: function(items)}

    def call[R](
        self, function: Callable[..., R], items: Sequence[Item], *arguments: Any, **callbacks: Any
    ) -> R:
        return function(items, *arguments, **callbacks, n_jobs=self.n_jobs)
