"""What `posbench report` costs with many variants, against as many records as seeds."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Figure, alternate, figure, medians, ratios
from posbench import records
from posbench.records import packs, results
from posbench.records.entries import with_entries

COPIES = 12  # of the published `nope` on these tasks, attention included
TASKS = ("copy", "repeat", "reverse", "scan", "sort")


def _multiplied(folder: Path, as_variants: bool) -> Path:
    """Its scores over again, under other seeds or another value of a scheme's setting."""
    source, made = results.load([Path("published:nope")]), list[records.Record]()
    for copy in range(COPIES):
        for identity, run in source.runs.items():
            if run.settings["task"]["_name_"] not in TASKS:
                continue
            # What tuning chose is levelled, or it would make more variants.
            scheme = {
                "_name_": run.settings["scheme"]["_name_"],
                "copy": copy if as_variants else 0,
            }
            settings = run.settings | {
                "scheme": scheme,
                "train": run.settings["train"] | {"lr": 1},
                "seed": run.settings["seed"] + (0 if as_variants else 100 * copy),
            }
            renamed = {"run": records.digest(settings)}
            made.append(run.model_copy(update=renamed | {"settings": settings}))
            for own in (source.evaluations[identity], source.attention[identity]):
                made += [record.model_copy(update=renamed) for record in own.values()]
    entries = results.of_records(made).entries
    made.append(with_entries(next(iter(source.sweeps.values())), entries))
    records.write_bytes(folder / records.PACKED, packs.records_text(results.of_records(made)))
    return folder


def _report(folder: Path) -> None:
    command = [sys.executable, "-m", "posbench", "report", folder, "--out", folder / "report"]
    quiet = os.environ | {"WANDB_MODE": "disabled"}
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, env=quiet, check=True)


def report(rounds: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as root:
        folders = {
            kind: _multiplied(Path(root, kind), kind == "variants")
            for kind in ("variants", "seeds")
        }
        times = alternate({k: partial(_report, f) for k, f in folders.items()}, max(1, rounds // 3))
        size = (folders["variants"] / "report/report.html").stat().st_size
    over_seeds = [round(ratio, 2) for ratio in ratios(times["variants"], times["seeds"])]
    name = "A report on 72 variants"
    yield figure(
        f"{name}: seconds",
        times["variants"],
        seconds=medians(times),
        over_seeds=over_seeds,
    )
    yield figure(f"{name}: its page in MB", [size / 10**6])
