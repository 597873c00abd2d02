"""Prefetches items on a thread, so that a slow source never delays the items that are already available."""

import threading
from collections import deque
from collections.abc import Callable, Iterable

MAX_PREFETCH_COST = 8_000_000
"""The total cost of queued items, roughly in bytes of HTML, at which prefetching pauses."""

_CLOSE_TIMEOUT_SECONDS = 0.5


class PrefetchQueue[T]:
    """A bounded queue that a producer thread fills from `items`, and that is consumed in batches.

    The thread exits when the queue is full, and a new one starts once it is half empty. In between, the process
    has no extra thread and can fork safely.
    """

    def __init__(self, items: Iterable[T], estimate_cost: Callable[[T], int]) -> None:
        self.pending_cost = 0
        """The total cost of the queued items."""
        self._iterator = iter(items)
        self._estimate_cost = estimate_cost
        self._pending_items: deque[tuple[T, int]] = deque()
        self._condition = threading.Condition()
        self._is_producer_finished = False
        self._is_producer_paused = False
        self._is_closed = False
        self._producer_error: BaseException | None = None
        self._start_producer()

    @property
    def is_exhausted(self) -> bool:
        """Whether the input has ended and every item has been consumed."""
        return self._is_producer_finished and not self._pending_items

    def wait_until_idle(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds for the producer to fill the queue or finish, and return whether it did."""
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def get_batch(self, max_cost: int, timeout: float) -> tuple[list[T], int]:
        """Dequeue items until their total cost reaches `max_cost`, and return them with that total.

        The last item may take the total over `max_cost`. The batch is empty if no item arrives in `timeout` seconds.
        """
        with self._condition:
            self._condition.wait_for(lambda: self._pending_items or self._is_producer_finished, timeout)
            batch = []
            batch_cost = 0
            while self._pending_items and batch_cost < max_cost:
                item, cost = self._pending_items.popleft()
                batch.append(item)
                batch_cost += cost
            self.pending_cost -= batch_cost
            if self._is_producer_paused and self.pending_cost <= MAX_PREFETCH_COST // 2:
                self._start_producer()
            return batch, batch_cost

    def raise_producer_error(self) -> None:
        """Re-raise the exception that ended the producer, if there was one."""
        if self._producer_error:
            raise self._producer_error

    def close(self) -> None:
        """Stop prefetching. The producer thread closes the iterator, and is restarted for that if it was paused."""
        with self._condition:
            self._is_closed = True
            if self._is_producer_paused:
                self._start_producer()
        # The thread may be blocked on a pipe indefinitely, hence the timeout and the daemon flag.
        self._thread.join(_CLOSE_TIMEOUT_SECONDS)

    def _start_producer(self) -> None:
        self._is_producer_paused = False
        self._thread = threading.Thread(target=self._fill_queue, daemon=True)
        self._thread.start()

    def _fill_queue(self) -> None:
        """Enqueue items until the queue is full or closed, or the iterator ends or raises."""
        try:
            while not self._is_closed:
                item = next(self._iterator)
                cost = self._estimate_cost(item)
                with self._condition:
                    self._pending_items.append((item, cost))
                    self.pending_cost += cost
                    self._condition.notify()
                    if self.pending_cost >= MAX_PREFETCH_COST and not self._is_closed:
                        self._is_producer_paused = True
                        return
            if hasattr(self._iterator, "close"):
                self._iterator.close()
        except StopIteration:
            pass
        except BaseException as error:
            self._producer_error = error
        with self._condition:
            self._is_producer_finished = True
            self._condition.notify()
