"""Nothing is lost: real processes, real signals."""

import json
import os
import resource
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest
from kit import COMMAND, TINY, pack, plug_in, start, wait_for, weights, write

from posbench import load_model, load_results, records
from posbench.errors import BadInput
from posbench.records.results import load

SLOW = [*TINY, "scheme=t5", "model.dropout=0.1", "seed=0,1,2", "train.steps=150"]
SWEEP = ["run", *TINY, "scheme=nope,rope", "seed=0,1", "train.steps=60"]
OFTEN = "launcher.checkpoint_seconds=0.05"


def scores(folder):
    results = load([folder])
    assert not results.problems
    return [(run.run, run.curve, each.scores) for run, each in results.scored()]


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def holder(process, checkpoint):
    """The worker that has this run's lock."""
    lock = str(checkpoint.with_name(".lock"))
    return next(p for p in family(process) if lock in [file.path for file in p.open_files()])


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uninterrupted")
    process = start("run", *SLOW, "--jobs", 3, "--out", folder)
    process.communicate()
    assert process.returncode == 0
    return folder


BLOWS = {
    "ctrl-c": (lambda process, _: os.killpg(process.pid, signal.SIGINT), 130),
    "sigterm": (lambda process, _: process.terminate(), 130),
    "kill -9 of the parent": (lambda process, _: process.kill(), -9),
    "kill -9 of everything": (lambda process, _: os.killpg(process.pid, signal.SIGKILL), -9),
    "kill -9 of a worker": (lambda process, checkpoint: holder(process, checkpoint).kill(), 1),
}


@pytest.mark.parametrize("blow", BLOWS)
def test_the_same_command_finishes_with_exactly_the_same_result(
    posbench, tmp_path, uninterrupted, blow
):
    strike, status = BLOWS[blow]
    out = tmp_path / "out"
    process = start("run", *SLOW, OFTEN, "--jobs", 1, "--out", out)
    checkpoint = wait_for(lambda: next(out.glob("runs/*-s1-*/checkpoint.safetensors"), None))
    processes = family(process)
    strike(process, checkpoint)
    said = process.communicate(timeout=60)[0]
    assert process.returncode == status and "Traceback" not in said
    wait_for(lambda: not any(map(alive, processes)), 30)

    finished = {path: path.stat().st_mtime_ns for path in out.glob("runs/*/run.json")}
    again = posbench("run", *SLOW, "--jobs", 2, "--out", out)
    assert again.status == 0 and "seed 1: continuing from step" in again.out
    assert finished and all(path.stat().st_mtime_ns == then for path, then in finished.items())
    assert weights(out) == weights(uninterrupted) and scores(out) == scores(uninterrupted)
    assert not [*out.glob("runs/*/checkpoint*"), *out.glob("runs/*/.*.partial")]


def test_a_stopped_worker_saves_a_checkpoint_of_its_own(posbench, tmp_path):
    body = """
        calls = 0
        def embed(self, x, positions):
            self.calls += self.training
            if self.calls == 3: os.kill(os.getpid(), signal.SIGTERM)
            return x
    """
    command = ["run", *TINY, "scheme=mine", "--config-dir", plug_in(tmp_path / "conf", body)]
    assert posbench(*command).status == 1
    status, out, _ = posbench(*command)
    assert status == 0 and "continuing from step 3" in out


def test_a_sweep_under_nohup_outlives_its_terminal(tmp_path):
    ignore_hang_ups = partial(signal.signal, signal.SIGHUP, signal.SIG_IGN)
    process = start("run", *SLOW, OFTEN, "seed=0", "--out", tmp_path, preexec_fn=ignore_hang_ups)
    wait_for(lambda: list(tmp_path.glob("runs/*/checkpoint.safetensors")))
    os.killpg(process.pid, signal.SIGHUP)
    process.communicate()
    assert process.returncode == 0 and len(scores(tmp_path)) == 1


def test_a_full_disk_leaves_no_partial_result(posbench, tmp_path):
    def no_room_for_weights():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    out = tmp_path / "out"
    process = start("run", *TINY, "--out", out, preexec_fn=no_room_for_weights)
    assert "FAILED: OSError" in process.communicate()[0] and process.returncode == 1
    assert {path.name for path in out.glob("runs/*/[!.]*")} == {"failure.json", "traceback.txt"}
    assert posbench("run", *TINY, "--out", out).status == 0


def test_two_sweeps_share_a_folder_and_train_each_run_once(posbench, tmp_path):
    body = f"""
        def embed(self, x, positions):
            if self.training:
                with open({str(tmp_path / "steps")!r}, "a") as log: log.write(".")
                __import__("time").sleep(0.2)
            return x
    """
    folder, out = plug_in(tmp_path / "conf", body), tmp_path / "out"
    command = ["run", *TINY, "scheme=mine", "seed=range(4)", "--config-dir", folder, "--out", out]
    both = [start(*command, "--jobs", 1) for _ in range(2)]
    wait_for(lambda: list(out.glob("runs/*/eval-*.json")))
    assert len(load_results(out)) >= 8
    said = [process.communicate()[0] for process in both]
    assert [process.returncode for process in both] == [0, 0]
    assert "another sweep is running it" in "".join(said)
    assert (tmp_path / "steps").read_text() == "." * 4 * (5 + 1)  # one is a check's
    assert len(scores(out)) == 4


@pytest.fixture
def flaky(tmp_path):
    """A grid whose first run fails while the file `broken` exists."""
    body = f"""
        def embed(self, x, positions):
            assert not os.path.exists({str(tmp_path / "broken")!r}), "out of luck"
            return x
    """
    (tmp_path / "broken").touch()
    folder = plug_in(tmp_path / "conf", body)
    return ["run", *TINY, "scheme=mine,nope", "--config-dir", folder, "--out", "out", "--jobs", 1]


def test_a_failing_run_spares_the_rest_and_is_tried_again(posbench, tmp_path, flaky):
    status, out, _ = posbench(*flaky)
    assert status == 1
    assert out.index("FAILED: AssertionError: out of luck (mine.py") < out.index(
        "[2/2] copy / nope"
    )
    assert "out of luck" in next(tmp_path.glob("out/runs/*mine*/traceback.txt")).read_text()
    assert "Failed: copy / mine / seed 0" in posbench("report", "out").out
    (tmp_path / "broken").unlink()
    assert posbench(*flaky).status == 0
    assert not load([tmp_path / "out"]).failures


def test_fail_fast_starts_nothing_more(posbench, tmp_path, flaky):
    assert posbench(*flaky, "--fail-fast").status == 1
    assert not weights(tmp_path / "out")


def test_a_diverged_run_is_a_result(posbench, tmp_path):
    command = ["run", *TINY, "train.lr=0.003,1e6", "--out", "out"]
    status, out, _ = posbench(*command)
    assert status == 0 and "seed 0: diverged" in out
    diverged = load_results(tmp_path / "out").query("status == 'diverged'")
    assert len(diverged) == 8 and diverged["exact_match"].isna().all()
    assert "2 done" in posbench(*command).out
    assert "Diverged" in posbench("report", "out", "--full").out


@pytest.mark.parametrize("name", ["run.json", "eval-*.json"])
@pytest.mark.parametrize(
    "damage", [b"", b'{"format": 1, "ki', b'{"format": 1, "kind": "run"}', b"[]"]
)
def test_a_damaged_record_is_named_and_spares_the_others(sweep, name, damage):
    path = next(sweep.glob(f"runs/*/{name}"))
    path.write_bytes(damage)
    with pytest.warns(UserWarning, match=f"{path} is damaged"):
        assert load_results(sweep)["run"].nunique() == 3


def test_run_mends_damaged_records_and_ignores_a_damaged_checkpoint(posbench, sweep):
    before = weights(sweep), scores(sweep)
    first, second, *_ = sweep.glob("runs/*")
    (first / "run.json").write_text("{")
    (first / "checkpoint.safetensors").write_text("half a file")
    next(second.glob("eval-*")).write_text("")
    assert posbench(*SWEEP, "--out", sweep).status == 0
    assert (weights(sweep), scores(sweep)) == before


def zero_a_stretch(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 512] = bytes(512)
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [zero_a_stretch, lambda path: path.write_bytes(b"")])
def test_damaged_weights_are_named_never_used_and_made_again(posbench, sweep, damage):
    before = weights(sweep), scores(sweep)
    damage(path := next(sweep.glob("runs/*nope-s0*/weights*")))
    status, out, _ = posbench("eval", sweep, "scheme=nope", "seed=0", "eval.examples=3")
    assert (status, f"{path} is damaged" in out, "published" in out) == (1, True, False)
    pack(load([sweep]), packed := sweep.with_name("packed"))
    assert str(sweep) not in (packed / records.PACKED).read_text()
    assert (
        f"{path} is damaged"
        in posbench("run", *TINY, f"train.from={sweep}", "train.parent.scheme=nope").err
    )
    with pytest.raises(BadInput, match="is damaged"):
        load_model(sweep, path.parent.name[-12:])
    status, out, _ = posbench(*SWEEP, "--out", sweep)
    assert status == 0 and "3 done, 1 to do" in out and f"{path} is damaged" in out
    assert (weights(sweep), scores(sweep)) == before and not load([sweep]).failures


def test_scores_of_other_weights_are_set_aside(posbench, sweep):
    """As when a run is made again on another kind of CPU."""
    path = next(sweep.glob("runs/*nope-s0*/run.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"weights_sha256": "other"}))
    assert "now end in .replaced" in posbench(*SWEEP, "--out", sweep).out
    assert sorted(each.suffix for each in path.parent.glob("eval-*")) == [".json", ".replaced"]


def test_a_damaged_checkpoint_is_named_and_changes_no_result(posbench, tmp_path, uninterrupted):
    command = ["run", *SLOW, "seed=0", "--out", tmp_path]
    process = start(*command, OFTEN)
    checkpoint = wait_for(lambda: next(tmp_path.glob("runs/*/checkpoint.safetensors"), None))
    process.terminate()
    process.communicate()
    zero_a_stretch(checkpoint)
    out = posbench(*command).out
    assert f"{checkpoint} is damaged" in out and "continuing" not in out
    assert weights(tmp_path).items() < weights(uninterrupted).items() and weights(tmp_path)


def test_an_unreadable_record_and_a_failed_write_are_named(posbench, sweep):
    (path := next(sweep.glob("runs/*/run.json"))).unlink()
    path.mkdir()
    status, out, _ = posbench("report", sweep)
    assert status == 0 and "cannot be read" in " ".join(out.split())
    (blocked := sweep / "report/summary.csv").unlink()
    blocked.mkdir()
    status, _, err = posbench("report", sweep)
    assert (status, err.strip().endswith(f"'{blocked}'")) == (1, True)


@pytest.mark.parametrize("command", [COMMAND, [Path(sys.executable).with_name("posbench")]])
def test_the_working_folders_modules_hide_none_of_the_librarys(tmp_path, command):
    write(tmp_path, {f"{name}.py": "raise RuntimeError" for name in ("copy", "random", "socket")})
    done = subprocess.run([*command, "run", *TINY], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_newer_record_is_explained_and_never_overwritten(posbench, sweep):
    path = next(sweep.glob("runs/*nope-s0*/run.json"))
    path.write_text(newer := json.dumps({"format": records.FORMAT + 1}))
    with pytest.warns(UserWarning, match="Upgrade posbench"):
        assert load_results(sweep)["run"].nunique() == 3
    status, _, err = posbench("run", *TINY, "train.steps=60", "--out", sweep)
    assert (status, "Upgrade posbench" in err, path.read_text()) == (2, True, newer)
