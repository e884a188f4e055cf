"""Running one task for each of many images, on a thread pool or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, NamedTuple

from segstudio.core.errors import SegStudioError
from segstudio.core.extras import require_extra
from segstudio.core.parameters import Number
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.shared_readers import SharedPlaneReaders

JOB_COUNT_KIND = Number(1, 1024, is_integer=True)

_QUEUED_TASKS_PER_WORKER = 4
_POLL_SECONDS = 0.1


class BatchExecutor(NamedTuple):
    """A function that submits one task to a thread pool or a cluster, and the number of workers that run tasks."""

    submit: Callable[[Callable[..., Any], Any, Any], Future[Any]]
    worker_count: int

    def run_tasks[Task, Result](
        self, function: Callable[..., Result], tasks: Iterable[Task], config: object, context: RunContext
    ) -> Iterator[tuple[Task, Future[Result]]]:
        """Yield each of `tasks`, in order, with its finished future. A bounded number are queued at a time.

        A cluster calls `function(task, config)`, and a thread pool also passes a RunContext and SharedPlaneReaders.
        Raise Cancelled if `context` is cancelled.
        """
        pending_tasks = iter(tasks)
        queue: deque[tuple[Task, Future[Result]]] = deque()
        while True:
            for task in islice(pending_tasks, _QUEUED_TASKS_PER_WORKER * self.worker_count - len(queue)):
                queue.append((task, self.submit(function, task, config)))
            if not queue:
                return
            context.check_cancelled()
            while not wait([queue[0][1]], _POLL_SECONDS).done:
                context.check_cancelled()
            yield queue.popleft()


@contextmanager
def open_local_executor(worker_count: int) -> Iterator[BatchExecutor]:
    """Yield an executor with `worker_count` threads, and cancel its unfinished tasks on exit.

    Threads are sufficient because the kernels release the global interpreter lock.
    """
    context = RunContext()
    with closing(SharedPlaneReaders()) as readers, ThreadPoolExecutor(worker_count, "segstudio-batch") as thread_pool:
        try:
            yield BatchExecutor(
                lambda function, task, config: thread_pool.submit(function, task, config, context, readers),
                worker_count,
            )
        finally:
            context.cancel_event.set()


@contextmanager
def open_cluster_executor(address: str) -> Iterator[BatchExecutor]:
    """Yield an executor for the Dask scheduler at `address`. Raise SegStudioError if the connection fails."""
    require_extra("cluster")
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SegStudioError(f"Cannot connect to a Dask scheduler at {address}: {error}. Check the address.") from None
    with client:
        yield BatchExecutor(client.get_executor(pure=False).submit, max(sum(client.nthreads().values()), 2))
