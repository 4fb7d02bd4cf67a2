"""Where worker processes come from. Imports nothing heavy, so that it can act first."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import forkserver, util
from types import ModuleType
from typing import Any

LONGEST_TEMPORARY_FOLDER = 70  # bytes. A socket's path holds 107, and multiprocessing adds to it


def context() -> Any:
    """Workers fork from a server that has imported torch once. Only on Linux is that safe."""
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    if len(os.fsencode(usual := tempfile.gettempdir())) > LONGEST_TEMPORARY_FOLDER:
        tempfile.tempdir = "/tmp"
        try:
            util.get_temp_dir()  # made once, for the server's socket
        finally:
            tempfile.tempdir = usual
    multiprocessing.set_forkserver_preload(["posbench.sweep.preload"])
    return multiprocessing.get_context("forkserver")


@contextmanager
def _safe_path() -> Iterator[None]:
    """A new interpreter would look for the library's modules in the working folder first."""
    before, os.environ["PYTHONSAFEPATH"] = os.environ.get("PYTHONSAFEPATH", ""), "1"
    try:
        yield
    finally:
        os.environ["PYTHONSAFEPATH"] = before  # empty counts as unset


@_safe_path()
def start(process: Any) -> None:
    """A new process imports the main module, which would run a script without a guard again."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        process.start()
    finally:
        sys.modules["__main__"] = main


@_safe_path()
def warm_up() -> None:
    """Start that server now, so that its import runs beside the parent's."""
    may_set_signals = threading.current_thread() is threading.main_thread()
    if may_set_signals and context().get_start_method() == "forkserver":
        # It inherits the ignored signal, and so prints no traceback on an early Ctrl-C.
        before = signal.signal(signal.SIGINT, signal.SIG_IGN)
        forkserver.ensure_running()
        signal.signal(signal.SIGINT, before)
