"""Thread and process pools that run tasks against the index."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache, partial
from typing import Any, Concatenate

from simindex.index import Index
from simindex.parallel.process_pool import ProcessPool

IDLE_TIMEOUT_SECONDS = 1.0


class IndexHandle:
    """A thread-safe wrapper that closes an index while it is idle. The next task reopens it.

    This allows the index file to be replaced while the server runs. An open SQLite database keeps a write-ahead log
    next to it, which SQLite would apply to the new file.
    """

    def __init__(self, index: Index) -> None:
        self._index = index
        self._lock = threading.Lock()
        self._active_task_count = 0
        self._was_recently_used = True
        self._stop_event = threading.Event()
        threading.Thread(target=self._run_idle_monitor, name="simindex-idle", daemon=True).start()

    def run_task(self, task: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Return `task(index, *args, **kwargs)`. The index is not closed during the call."""
        with self._lock:
            self._active_task_count += 1
        try:
            return task(self._index, *args, **kwargs)
        finally:
            with self._lock:
                self._active_task_count -= 1
                self._was_recently_used = True

    def stop_idle_monitor(self) -> None:
        self._stop_event.set()

    def _run_idle_monitor(self) -> None:
        """Close the index after each interval of IDLE_TIMEOUT_SECONDS in which no task ran."""
        while not self._stop_event.wait(IDLE_TIMEOUT_SECONDS):
            with self._lock:
                if not (self._active_task_count or self._was_recently_used):
                    self._index.close()
                self._was_recently_used = False


class IndexWorkerPool:
    """Runs tasks, which are functions that take an `Index` as their first argument.

    Args:
        handle_or_location: A handle, to run tasks in threads that share it; or the location of the index, to run them
            in processes that each open it. Matching holds the GIL, so it needs processes to run in parallel.
        worker_count: The maximum number of concurrent tasks.
    """

    def __init__(self, handle_or_location: IndexHandle | str, worker_count: int) -> None:
        self._task_runner: Callable[..., Any]
        self._executor: Executor
        if isinstance(handle_or_location, str):
            self._task_runner = partial(_run_task_in_process, handle_or_location)
            self._executor = ProcessPool(worker_count)
        else:
            self._task_runner = handle_or_location.run_task
            self._executor = ThreadPoolExecutor(worker_count, "simindex-serve")

    async def run_task[**P, R](self, task: Callable[Concatenate[Index, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Return `task(index, *args, **kwargs)`, computed by a worker."""
        loop = asyncio.get_running_loop()
        result: R = await loop.run_in_executor(self._executor, self._task_runner, task, args, kwargs)
        return result

    def close(self) -> None:
        """Cancel the pending tasks, and return without waiting for the running ones."""
        self._executor.shutdown(wait=False, cancel_futures=True)


@cache
def _get_process_handle(location: str) -> IndexHandle:
    """Return this worker process's handle of the index at `location`."""
    return IndexHandle(Index(location))


def _run_task_in_process(location: str, task: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _get_process_handle(location).run_task(task, args, kwargs)
