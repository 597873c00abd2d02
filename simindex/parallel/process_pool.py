"""The process pool of the commands and the server.

It replaces ProcessPoolExecutor, which fails every call once one process dies, and waits for running calls at shutdown.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from queue import LifoQueue
from typing import Any, override

from simindex.errors import SimindexError

_PARENT_POLL_INTERVAL_SECONDS = 0.2


class ProcessPool(Executor):
    """An executor whose processes start on first use. A process that dies fails only its own call, and is replaced.

    Args:
        worker_count: The maximum number of processes.
        allow_fork: Whether processes may be forked where that is safe. Otherwise they are always spawned.
    """

    def __init__(self, worker_count: int, *, allow_fork: bool = True) -> None:
        self._workers = [_Worker(allow_fork=allow_fork) for _ in range(worker_count)]
        # LIFO order reuses running processes before it starts new ones.
        self._idle_workers: LifoQueue[_Worker] = LifoQueue()
        for worker in self._workers:
            self._idle_workers.put(worker)
        # Each running call occupies one thread, which waits for the worker's reply.
        self._dispatch_threads = ThreadPoolExecutor(worker_count, "simindex-pool")

    def start_workers(self) -> None:
        """Start all processes now, while the pool has no threads, so that they can be forked."""
        for worker in self._workers:
            worker.start_process()

    @override
    def submit[**P, R](self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        return self._dispatch_threads.submit(self._dispatch_task, partial(function, *args, **kwargs))

    @override
    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Kill the processes immediately, even during a call. Pending calls are always cancelled."""
        self._dispatch_threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.kill_process()
        self._dispatch_threads.shutdown(wait)

    def _dispatch_task(self, task: Callable[[], Any]) -> Any:
        worker = self._idle_workers.get()
        try:
            return worker.run_task(task)
        finally:
            self._idle_workers.put(worker)


class _Worker:
    """The parent's handle on one worker process."""

    def __init__(self, *, allow_fork: bool) -> None:
        self._allow_fork = allow_fork
        self._process: Any = None
        self._lock = threading.Lock()
        self._is_stopped = False

    def start_process(self) -> None:
        """Start the process, unless it is running or `kill_process` has been called."""
        with self._lock:
            if self._is_stopped or (self._process and self._process.is_alive()):
                return
            context = _get_multiprocessing_context(allow_fork=self._allow_fork)
            self._pipe, child_pipe = context.Pipe()
            with child_pipe, _defer_sigint():
                worker_arguments = (child_pipe, os.getpid(), gc.get_threshold())
                process = context.Process(target=_run_worker_loop, args=worker_arguments, daemon=True)
                process.start()
            self._process = process

    def run_task(self, task: Callable[[], Any]) -> Any:
        """Run `task` in the process, and return its result or raise its error. Raises SimindexError if it dies."""
        self.start_process()
        try:
            self._pipe.send(task)
            result, error = self._pipe.recv()
        except EOFError, OSError:
            with self._lock:
                self._process.join()
            reason = "it died, perhaps for lack of memory; try again"
            raise SimindexError("a worker process", reason, "worker-died") from None
        if error:
            raise error
        return result

    def kill_process(self) -> None:
        """Kill the process, and prevent it from being restarted."""
        with self._lock:
            self._is_stopped = True
            if self._process and self._process.is_alive():
                # Windows has no SIGKILL.
                os.kill(self._process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
                self._process.join()


@contextmanager
def _defer_sigint() -> Iterator[None]:
    """Block SIGINT within the context. A child inherits the signal mask, so Ctrl-C cannot interrupt its startup."""
    if sys.platform == "win32":
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _get_multiprocessing_context(*, allow_fork: bool) -> Any:
    """Return the "fork" context where that is allowed and safe, and otherwise loky's spawning context."""
    # A fork shares the loaded libraries, but would also copy the locks that other threads hold.
    if allow_fork and sys.platform == "linux" and threading.active_count() == 1:
        return multiprocessing.get_context("fork")
    # The standard "spawn" method would run the caller's main script again in each process.
    from loky.backend import get_context

    return get_context("loky")


def _run_worker_loop(pipe: Any, parent_pid: int, gc_thresholds: tuple[int, int, int]) -> None:
    """Run each task received from `pipe`, and reply with (result, error). This is a worker's entry point."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(*gc_thresholds)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            task = pipe.recv()
            try:
                pipe.send((task(), None))
            except SimindexError as error:
                pipe.send((None, error))
            except Exception:
                # Other exceptions may not be picklable, and pickling would drop their traceback.
                pipe.send((None, RuntimeError(traceback.format_exc())))


def _exit_with_parent(parent_pid: int) -> None:
    """Exit this process once its parent has died, so that no orphan remains."""
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_INTERVAL_SECONDS)
    os._exit(1)
