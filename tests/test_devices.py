"""The GPU path, as far as it runs without a GPU: on meta tensors, and with stand-ins for CUDA."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from kit import (
    CPU,
    DEEP_LAYOUTS,
    MODEL_OPTIONS,
    SCHEMES,
    TINY,
    job,
    make_plan,
    plug_in,
    stack,
    start,
)

from posbench import records
from posbench.errors import BadInput
from posbench.model.shortcuts import scored_logits
from posbench.probes import agreement
from posbench.sweep import local, memory, order, processes, resources, worker
from posbench.sweep.progress import Progress
from posbench.terminal import stdout
from posbench.training import machine, run
from posbench.training.batches import to_batch
from posbench.training.loop import Trainer
from posbench.training.packing import probe_sequences
from posbench.training.stacked import Stack

META, CUDA = torch.device("meta"), torch.device("cuda")
MODELS = [
    *((f"scheme={name}",) for name in SCHEMES),
    *MODEL_OPTIONS,
    *DEEP_LAYOUTS,
    ("model.kind=hybrid",),
    ("scheme=rope", "train.optimizer=adamw", "model.qk_norm=true", "model.kv_heads=2"),
]


@pytest.fixture
def meta(monkeypatch):
    """Like a CUDA graph, a meta tensor refuses a CPU's and cannot be read. It has no autocast."""
    real = torch.autocast
    monkeypatch.setattr("torch.autocast", lambda _, *more, **named: real("cpu", *more, **named))
    monkeypatch.setattr(Stack, "_prove", lambda self: None)


@pytest.mark.parametrize("model", MODELS, ids=" ".join)
def test_steps_and_scoring_stay_on_the_device_and_never_wait_for_it(meta, model):
    runs = [each.settings for each in make_plan(*TINY, *model, "seed=0,1").jobs]
    for trainer in (stack(runs, META), Trainer(runs[0], META)):
        trainer.advance()
        assert trainer.losses.is_meta and trainer.optimizer.weights.is_meta
    batch = to_batch(probe_sequences(trainer.built), META)
    with torch.no_grad():
        assert scored_logits(trainer.model, batch.tokens, batch.positions, batch.scored).is_meta


@pytest.mark.parametrize("term", ["torch.ones(x.shape)", "float(x.sum())"])
def test_meta_tensors_catch_a_cpu_tensor_and_a_wait(meta, tmp_path, term):
    folder = plug_in(tmp_path, f"def embed(self, x, positions): return x + {term}")
    trainer = Trainer(job(*TINY, "scheme=mine", config_dir=folder).settings, META)
    with pytest.raises(RuntimeError, match="meta"):
        trainer.advance()


@pytest.fixture
def faulty_gpu(monkeypatch):
    """The CPU stands in for a GPU that gets ALiBi's gradient wrong and crashes on T5."""
    real = agreement.one_step

    def one_step(settings, device):
        name, (loss, gradient, update) = settings.scheme.name, real(settings, CPU)
        if device.type == "cuda" and name == "t5":
            raise RuntimeError("no kernel | image")
        return [loss, gradient * (1.05 if (device.type, name) == ("cuda", "alibi") else 1), update]

    monkeypatch.setattr(agreement, "one_step", one_step)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr("torch.cuda.get_arch_list", lambda: ["sm_90"])
    monkeypatch.setattr("torch.cuda.get_device_name", lambda _: "Stand-in")


def test_check_tabulates_every_scheme_against_the_cpu(posbench, faulty_gpu):
    status, out, _ = posbench("check", *TINY, "device=cuda")
    rows = {line.split()[1]: line for line in out.splitlines() if line.startswith("| ")}
    assert status == 1 and "Stand-in, posbench" in out
    assert {name for name in SCHEMES if not rows[name].endswith("| ok |")} == {"alibi", "t5"}
    assert "5.0e-02" in rows["alibi"] and "no kernel \\| image" in rows["t5"]
    assert posbench("check", "scheme=rope", *TINY, "device=cuda").status == 0


def test_a_gpu_that_differs_ends_the_sweep_before_any_training(
    faulty_gpu, monkeypatch, tmp_path, capsys
):
    plan = make_plan(*TINY, "scheme=alibi", out=tmp_path)
    monkeypatch.setattr(machine, "prepare", lambda *_: CUDA)
    watcher, progress = run.Watcher(), Progress(plan.jobs, stdout())
    watcher.send = progress.handle
    worker.execute(plan.jobs, "cuda", plan.settings.launcher, watcher)
    assert progress.is_over(fail_fast=False)
    assert "gradient by 5.0e-02" in capsys.readouterr().out
    assert not (plan.jobs[0].folder / records.WEIGHTS).exists()


def test_rounding_stays_far_within_the_limits(monkeypatch):
    """Another order of the sums, as on a GPU: here, one sequence a row."""
    settings = job("scheme=t5", "model.dropout=0.1", "train.precision=bfloat16").settings
    packed = agreement.one_step(settings, CPU)
    monkeypatch.setattr("posbench.training.loop.should_pack", lambda _: False)
    steps = iter([packed, agreement.one_step(settings, CPU)])
    monkeypatch.setattr(agreement, "one_step", lambda *_: next(steps))
    found = agreement.gaps(settings, CPU)
    assert found.gradient > 0
    assert all(gap < limit / 20 for gap, limit in zip(found, agreement.LIMITS, strict=True))


def test_a_failed_capture_leaves_the_stack_as_it_was(monkeypatch):
    def capture(self):
        self._update()
        raise RuntimeError("not permitted when capturing\nadvice")

    monkeypatch.setattr(Stack, "_capture", capture)
    tried, fresh = (stack([job(*TINY).settings]) for _ in range(2))
    assert tried.use_graph() == "not permitted when capturing"
    for trainer in (tried, fresh):
        trainer.advance()
    assert tried.optimizer.weights.equal(fresh.optimizer.weights)


def test_one_seed_gets_a_graph_or_a_reason(monkeypatch):
    monkeypatch.setattr(Stack, "use_graph", lambda self: None)

    def on_a_gpu(*overrides):
        trainer = Trainer(job(*TINY, *overrides).settings, CPU)
        trainer.device = SimpleNamespace(type="cuda")
        return run.stepper([trainer], graphs=True)

    stepper, reason = on_a_gpu("model.dropout=0.1")
    assert type(stepper) is Trainer and "dropout" in reason
    monkeypatch.setattr(Stack, "__init__", lambda self, trainers: None)
    stepper, reason = on_a_gpu()
    assert (type(stepper), reason) == (Stack, None)


def test_a_worker_that_stays_takes_runs_until_one_fails(posbench, tmp_path, monkeypatch):
    body = f"""
        def __init__(self, setup, n=0):
            super().__init__(setup)
            self.n = n
        def embed(self, x, positions):
            open({str(tmp_path)!r} + f"/pid-{{self.n}}", "w").write(str(os.getpid()))
            assert self.n != 2
            return x
    """
    monkeypatch.setattr(local, "stays", lambda _: True)
    grid = ["scheme=mine", "scheme.n=0,1,2,3,4", "launcher.cuda_graphs=true"]
    folder = plug_in(tmp_path / "conf", body)
    status, out, _ = posbench("run", *TINY, *grid, "--jobs", 1, "--config-dir", folder)
    pids = [Path(f"pid-{n}").read_text() for n in range(5)]
    assert status == 1 and "1 failed and 0 unfinished" in out
    assert pids[0] == pids[1] == pids[2] != pids[3] == pids[4]
    assert out.count("no CUDA graph, since this runs on the CPU") == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="set POSBENCH_TEST_GPUS=0 on a GPU")
def test_a_real_gpu_agrees_with_the_cpu_and_runs_a_sweep(posbench):
    assert posbench("check", "device=cuda").status == 0
    status, out, _ = posbench(
        "run", *TINY, "seed=range(3)", "device=cuda", "launcher.cuda_graphs=true"
    )
    assert status == 0 and "no CUDA graph" not in out


@pytest.mark.parametrize(
    ("capabilities", "usable"),
    [
        ([(6, 1)], ["cpu"]),
        ([(7, 0), (8, 9)], ["cuda:1"]),
        ([(13, 0), (7, 5)], ["cuda:0", "cuda:1"]),
    ],
)
def test_auto_takes_only_the_cards_that_torch_has_kernels_for(monkeypatch, capabilities, usable):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: len(capabilities))
    monkeypatch.setattr("torch.cuda.get_device_capability", capabilities.__getitem__)
    monkeypatch.setattr("torch.cuda.get_arch_list", lambda: ["sm_75", "sm_86", "compute_120"])
    monkeypatch.setattr("torch.cuda.get_device_name", lambda _: "GTX 1080")
    assert resources.slots("auto", len(usable)) == usable
    if usable == ["cpu"]:
        with pytest.raises(BadInput, match="has no kernels for the GTX 1080"):
            resources.slots("cuda", 1)


def test_a_worker_turns_tf32_off():
    code = "machine.prepare('cpu'); print(torch.backends.cuda.matmul.allow_tf32)"
    command = [sys.executable, "-c", f"import torch; from posbench.training import machine; {code}"]
    container = os.environ | {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}
    assert subprocess.check_output(command, env=container, text=True) == "False\n"


def test_workers_are_spawned_on_macos(posbench, monkeypatch):
    monkeypatch.setattr(processes, "sys", SimpleNamespace(platform="darwin", modules=sys.modules))
    assert processes.context().get_start_method() == "spawn"
    assert posbench("run", *TINY).status == 0


def test_a_long_temporary_folder_stops_nothing(tmp_path):
    (folder := tmp_path / ("long" * 30)).mkdir()
    environment = os.environ | {"TMPDIR": str(folder), "WANDB_MODE": "offline"}
    process = start("run", *TINY, cwd=tmp_path, env=environment)
    assert "W&B" not in process.communicate()[0] and process.returncode == 0


@pytest.mark.parametrize(("gigabytes", "together"), [(100, 2), (1.2, 1)])
def test_only_as_many_workers_start_as_fit(posbench, monkeypatch, gigabytes, together):
    monkeypatch.setattr(resources, "memory", lambda _: gigabytes * 1e9)
    running, counts, handle = set(), [], Progress.handle

    def counting(self, kind, job, value=None):
        if kind in ("started", "done"):
            running.symmetric_difference_update([job.identity])
            counts.append(len(running))
        handle(self, kind, job, value)

    monkeypatch.setattr(Progress, "handle", counting)
    assert posbench("run", *TINY, "seed=0,1,2", "--jobs", 2).status == 0
    assert max(counts) == together


def test_a_stack_holds_only_as_many_seeds_as_fit():
    plan = make_plan("scheme=alibi", "task=text", "task.train_length=256", "seed=range(8)")
    for each in plan.jobs:
        memory.estimate(each, plan.checker.task(each.settings.task), share=0, stack=8)
    one_seed = plan.jobs[0].stacked_memory
    assert one_seed > 64 * 4 * 4 * 256**2 / 2 * 4  # the attention weights alone
    assert list(map(len, order.queue(plan.jobs, 8, room=3.5 * one_seed))) == [3, 3, 2]
