"""Where worker processes come from. Imports nothing heavy, so that it can act first."""

import multiprocessing
import signal
from multiprocessing import forkserver
from typing import Any


def context() -> Any:
    """Workers fork from a server that has imported torch once, where the system can fork."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    multiprocessing.set_forkserver_preload(["posbench.sweep.local"])
    return multiprocessing.get_context("forkserver")


def warm_up() -> None:
    """Start that server now, so that its import runs beside the parent's."""
    if context().get_start_method() == "forkserver":
        # It inherits the ignored signal, and so prints no traceback on an early Ctrl-C.
        before = signal.signal(signal.SIGINT, signal.SIG_IGN)
        forkserver.ensure_running()
        signal.signal(signal.SIGINT, before)
