"""Submission of tasks to a Dask cluster, and delivery of their messages and results. No other module imports Dask."""

import pickle
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple
from uuid import uuid4

from simindex.errors import SimindexError, UsageError
from simindex.storage import Store

CONNECT_TIMEOUT_SECONDS = 10
NO_WORKER_TIMEOUT_SECONDS = 60
"""How long a cluster may have no workers before the client raises an error."""
EVENT_POLL_INTERVAL_SECONDS = 0.2
MAX_PENDING_PER_WORKER = 3
"""The maximum number of unfinished partitions, text id ranges or batches for each worker process."""

_WORKER_COUNT_INTERVAL_SECONDS = NO_WORKER_TIMEOUT_SECONDS / 10
_FIRST_WORKER_POLL_INTERVAL_SECONDS = 0.2
_DISCONNECT_CHECK_INTERVAL_SECONDS = 1

# All runs use one topic, because the scheduler retains the latest events of every topic indefinitely.
_EVENT_TOPIC = "simindex"


class TaskMessage(NamedTuple):
    """A message that a running task sent through its TaskChannel."""

    task_key: str
    payload: Any


class TaskResult(NamedTuple):
    """The return value of a task. It is delivered after all of the task's messages."""

    task_key: str
    value: Any


class TaskChannel:
    """The channel from a running task to the client that submitted it."""

    def __init__(self) -> None:
        from distributed import get_client, get_worker

        self._worker: Any = get_worker()
        self._task_key = self._worker.get_current_task()
        self._dask_client: Any = get_client()
        self._last_check_time = time.monotonic()

    def send_message(self, payload: object) -> None:
        """Send `payload`, which the client receives as a TaskMessage."""
        self._worker.log_event(_EVENT_TOPIC, (self._task_key, pickle.dumps(payload)))

    @property
    def is_disconnected(self) -> bool:
        """Whether the client has disconnected. Always False within a second of the previous check.

        Dask cannot cancel a running task, so a long task must poll this.
        """
        if time.monotonic() - self._last_check_time < _DISCONNECT_CHECK_INTERVAL_SECONDS:
            return False
        self._last_check_time = time.monotonic()
        task_keys_by_worker = self._dask_client.processing([self._worker.address])
        return not any(self._task_key in task_keys for task_keys in task_keys_by_worker.values())


class ClusterClient:
    """A connection to a Dask scheduler. If a worker dies, Dask restarts its tasks from the beginning."""

    def __init__(self, dask_client: Any, scheduler_address: str) -> None:
        """Subscribe to task messages through `dask_client`, and block until the cluster has a worker."""
        self._dask_client = dask_client
        self._scheduler_address = scheduler_address
        self._futures_by_key: dict[str, Any] = {}
        self._event_queue: SimpleQueue[tuple[str, bytes | None]] = SimpleQueue()
        """Pairs of a task key and a pickled payload. A payload of None means that the task has ended."""
        self._last_count_time = time.monotonic()
        self._last_worker_seen_time = self._last_count_time
        self.worker_count = 0
        """The latest nonzero count of worker processes."""
        dask_client.subscribe_topic(_EVENT_TOPIC, self._enqueue_message)
        while not self._refresh_worker_count():
            time.sleep(_FIRST_WORKER_POLL_INTERVAL_SECONDS)

    @property
    def max_pending_count(self) -> int:
        """The maximum number of unfinished partitions, text id ranges or batches for the current workers."""
        return MAX_PENDING_PER_WORKER * self.worker_count

    def submit_task(self, function: Callable[..., Any], *arguments: object) -> str:
        """Schedule `function(*arguments)` on any worker, and return the task key."""
        function_name = (function.func if isinstance(function, partial) else function).__name__
        task_key = f"simindex_{function_name}-{uuid4().hex}"
        future = self._dask_client.submit(_SerializedCall(function, *arguments), key=task_key, pure=False)
        self._futures_by_key[task_key] = future
        future.add_done_callback(lambda _: self._event_queue.put((task_key, None)))
        return task_key

    def map_tasks[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Run `function` as one task for each of `items`, and yield the results in input order."""
        item_iterator = iter(items)
        task_keys: deque[str] = deque()
        results_by_key: dict[str, R] = {}
        while True:
            free_slot_count = max(self.max_pending_count - len(task_keys), 0)
            task_keys.extend(self.submit_task(function, item) for item in islice(item_iterator, free_slot_count))
            if not task_keys:
                return
            oldest_key = task_keys.popleft()
            while oldest_key not in results_by_key:
                event = self.poll_event(EVENT_POLL_INTERVAL_SECONDS)
                if isinstance(event, TaskResult):
                    results_by_key[event.task_key] = event.value
            yield results_by_key.pop(oldest_key)

    def poll_event(self, timeout: float) -> TaskMessage | TaskResult | None:
        """Return the next message or result of this client's tasks, or None if none arrives in `timeout` seconds.

        Raises:
            SimindexError: A task failed, the scheduler is unreachable, or the cluster has no workers.
        """
        if time.monotonic() - self._last_count_time > _WORKER_COUNT_INTERVAL_SECONDS:
            self._refresh_worker_count()
        try:
            task_key, pickled_payload = self._event_queue.get(timeout=timeout)
        except Empty:
            return None
        if task_key not in self._futures_by_key:
            return None
        if pickled_payload is not None:
            return TaskMessage(task_key, pickle.loads(pickled_payload))
        with self._translate_errors():
            return TaskResult(task_key, self._futures_by_key.pop(task_key).result())

    def _enqueue_message(self, dask_event: tuple[float, tuple[str, bytes]]) -> None:
        _timestamp, message = dask_event
        self._event_queue.put(message)

    def _refresh_worker_count(self) -> int:
        """Return the current number of workers. Raise SimindexError after NO_WORKER_TIMEOUT_SECONDS without any."""
        with self._translate_errors():
            worker_count = len(self._dask_client.nthreads())
        self._last_count_time = time.monotonic()
        if worker_count:
            self.worker_count = worker_count
            self._last_worker_seen_time = self._last_count_time
        elif self._last_count_time - self._last_worker_seen_time > NO_WORKER_TIMEOUT_SECONDS:
            raise SimindexError(
                self._scheduler_address,
                f"the cluster has had no worker for {NO_WORKER_TIMEOUT_SECONDS} seconds; "
                f"start one with `dask worker {self._scheduler_address}`",
            )
        return worker_count

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert the exceptions of Dask and of tasks to SimindexError."""
        from distributed import KilledWorker

        try:
            yield
        except SimindexError:
            raise
        except KilledWorker:
            reason = "several workers died while running the same task, possibly because they ran out of memory"
            raise SimindexError(self._scheduler_address, reason) from None
        except Exception as error:  # A task can raise any exception.
            if self._dask_client.status != "running":
                reason = "the connection to the scheduler was lost; run the command again"
                raise SimindexError(self._scheduler_address, reason) from None
            first_line, _, _ = str(error).strip().partition("\n")
            reason = (
                f"a task failed ({type(error).__name__}: {first_line}); "
                "the scheduler and the workers must run the same version of simindex as this client"
            )
            raise SimindexError(self._scheduler_address, reason) from error


@contextmanager
def connect_to_cluster(store: Store | None, scheduler_address: str) -> Iterator[ClusterClient]:
    """Connect to the scheduler at `scheduler_address`. Exiting the context cancels all unfinished tasks.

    `store` is the index that the workers share, or None if they need none.

    Raises:
        UsageError: `store` does not support concurrent writers, or `scheduler_address` is malformed.
        SimindexError: Dask is not installed, or the scheduler does not respond.
    """
    if store is not None and not store.supports_concurrent_writes:
        reason = "a cluster needs PostgreSQL: SQLite allows one writer at a time, on one machine"
        raise UsageError(store.display_name, f"{reason}; pass --db postgresql://...")
    try:
        from distributed import Client
    except ImportError:
        reason = "a cluster needs the extra `cluster`: pip install '.[cluster]'"
        raise SimindexError(scheduler_address, reason) from None
    try:
        dask_client: Any = Client(scheduler_address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except OSError, AssertionError:
        raise SimindexError(scheduler_address, "no Dask scheduler answers at this address") from None
    except (ValueError, TypeError) as error:
        raise UsageError(scheduler_address, f"invalid scheduler address; expected tcp://HOST:8786 ({error})") from None
    try:
        yield ClusterClient(dask_client, scheduler_address)
    finally:
        # During interpreter shutdown, the thread that close() waits for has already ended. The scheduler detects the
        # dropped connection instead.
        if not sys.is_finalizing():
            dask_client.close()


class _SerializedCall:
    """A pickled call. Pickling keeps its arguments, which may contain passwords, out of Dask's logs and dashboard."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._pickled_call = pickle.dumps((function, arguments))

    def __call__(self) -> Any:
        function, arguments = pickle.loads(self._pickled_call)
        try:
            return function(*arguments)
        except SimindexError as error:
            unchained_error = type(error)(error.resource, error.reason, error.code)
        # Raised outside the except block, so that it is not chained to the database driver's exceptions.
        raise unchained_error
