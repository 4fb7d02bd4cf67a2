"""Imported only by the server that workers fork from, to load what they all need.

None of it is ever garbage. Searching it for some would slow the import and every worker.
"""

import gc
from importlib import import_module

gc.disable()
import_module("posbench.sweep.local")
gc.freeze()
gc.enable()
