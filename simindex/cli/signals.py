"""Signal handling for a command that must delete its temporary files before it exits."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from simindex.cli.output import exit_with_status, print_error

_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
_SIGNAL_EXIT_STATUS_BASE = 128
"""By the convention of shells, a process that a signal ends has this status plus the signal's number."""


@contextmanager
def defer_exit_on_signals() -> Iterator[None]:
    """Make SIGINT, SIGTERM and SIGHUP unwind the block, however long its cleanup takes, and then exit with a message.

    A signal that is ignored, as under nohup, stays ignored.
    """
    parent_process_id = os.getpid()
    received_signals: list[signal.Signals] = []

    def handle_signal(signal_number: int, _frame: object) -> None:
        if os.getpid() != parent_process_id:
            return  # A forked worker inherits this handler. Its parent ends it.
        received_signals.append(signal.Signals(signal_number))
        # A repeated signal must not interrupt the cleanup.
        if not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt

    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        number: signal.signal(number, handle_signal)
        for number in signal.Signals
        if is_main_thread and number.name in _SIGNAL_NAMES and signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    except BaseException:
        # A library may have wrapped the KeyboardInterrupt in an exception of its own.
        if not received_signals:
            raise
        first_signal = received_signals[0]
        with suppress(OSError):  # After SIGHUP, the terminal is gone.
            print_error("interrupted" if first_signal == signal.SIGINT else f"terminated by {first_signal.name}")
        exit_with_status(_SIGNAL_EXIT_STATUS_BASE + first_signal)
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
