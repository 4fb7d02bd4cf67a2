"""The order of a sweep's runs, and what a dry run says of them."""

import math
import re

import pytest
import torch
from kit import TINY, job, make_plan, plug_in, write

from posbench.sweep import order, timing

# One long task and three short ones, as on the leaderboard.
UNEVEN = """
    per_task:
      copy: {train.steps: 100}
      reverse: {train.steps: 1000}
      sort: {train.steps: 300}
      repeat: {train.steps: 500}
    grids: [{task: [copy, reverse, sort, repeat], seed: [2, 0, 1]}]
"""


@pytest.fixture
def untimed():
    """These dry runs time their steps."""


@pytest.fixture
def uneven(tmp_path):
    write(tmp_path, {"experiment/x.yaml": UNEVEN})
    return make_plan("experiment=x", config_dir=tmp_path).jobs


def test_the_quickest_run_goes_first_and_then_each_seed_longest_first(uneven):
    first, *rest = (job for (job,) in order.queue(uneven, most=1, room=math.inf))
    assert (first.settings.seed, first.work) == (0, min(job.work for job in uneven))
    places = [(job.settings.seed, -job.work) for job in rest]
    assert places == sorted(places) and len(places) == 11


def test_the_first_stacks_hold_the_first_seeds(uneven):
    stacks = order.queue(uneven, most=2, room=1e9)
    assert [[job.settings.seed for job in stack] for stack in stacks] == [[0, 1]] * 4 + [[2]] * 4


def test_the_estimate_is_for_the_workers_and_no_less_than_the_longest_run(uneven):
    work = [job.work for job in uneven]
    assert timing.work_until_the_end(uneven, workers=1) == sum(work)
    assert timing.work_until_the_end(uneven, workers=2) < 1.1 * sum(work) / 2
    assert timing.work_until_the_end(uneven, workers=64) == max(work)


def test_as_many_tokens_are_more_work_in_longer_rows():
    short = job("task=text", "task.train_length=64", "train.batch_size=32")
    long = job("task=text", "task.train_length=256", "train.batch_size=8")
    assert 1.3 * short.work < long.work < 4 * short.work


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a machine with no GPU")
def test_a_large_plan_for_a_gpu_is_counted_by_task_and_timed_for_the_cpu(posbench):
    grid = ["scheme=nope,rope", "task=copy,sort", "seed=range(11)", "device=cuda", "--jobs", 1]
    status, out, _ = posbench("run", *TINY, *grid, "--dry-run")
    assert status == 0 and len(out.splitlines()) < 12
    assert re.search(r"^sort +2 +11 +0 +22$", out, re.M) and "nope, rope" in out
    assert "44 to do" in out and re.search("on a GPU is not known.* on 1 CPU core", out)


def test_a_scheme_that_fails_its_first_step_gets_no_estimate(posbench, tmp_path):
    conf = plug_in(tmp_path / "conf", "def embed(self, x, positions): return 1 / 0")
    status, out, _ = posbench("run", *TINY, "scheme=mine", "--config-dir", conf, "--dry-run")
    assert status == 0 and "not known" in out and "ZeroDivisionError" in out


def test_a_finished_sweep_gets_no_estimate(posbench, sweep):
    grid = [*TINY, "scheme=nope", "task=copy", "train.steps=60", "--out", sweep, "--dry-run"]
    assert "CPU core" not in posbench("run", *grid, "seed=0,1").out
    assert "CPU core" in posbench("run", *grid, "seed=0,2").out
