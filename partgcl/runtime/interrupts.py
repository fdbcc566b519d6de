"""Delays Ctrl-C until a point at which the work can be resumed."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class InterruptFlag:
    """Records a deferred SIGINT.

    Attributes:
        is_set: Whether this process, or another process of the run, has been interrupted.
    """

    def __init__(self) -> None:
        self.is_set = False

    @contextmanager
    def defer_interrupts(self) -> Iterator[None]:
        """Let the first SIGINT set the flag, and raise ``KeyboardInterrupt`` on exit. A second one raises at once."""

        def handle_first_interrupt(*_: object) -> None:
            self.is_set = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        is_main_thread = threading.current_thread() is threading.main_thread()
        can_defer = is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if can_defer:
            signal.signal(signal.SIGINT, handle_first_interrupt)
        try:
            yield
        finally:
            if can_defer:
                signal.signal(signal.SIGINT, signal.default_int_handler)
        if self.is_set:
            raise KeyboardInterrupt
