"""A plug-in that is faulty, exits, hangs or returns the wrong thing, as `run` meets it."""

import re

import pytest
from kit import TINY, assembled, job, plug_in, report_of, seeds, weights, write

from posbench import load_table
from posbench.probes import faults
from posbench.training.batches import token_losses
from posbench.training.packing import probe_sequences

LEAKS = "def embed(self, x, positions): return x + x.roll(-1, 1)"


@pytest.fixture
def mine(tmp_path):
    return lambda body: [*TINY, "scheme=mine", "--config-dir", plug_in(tmp_path / "conf", body)]


def test_one_that_sees_later_tokens_trains_and_is_named_flagged_and_not_ranked(posbench, mine):
    command = ["run", *mine(LEAKS), "--out", "out", "--jobs", 1]
    status, out, _ = posbench(*command, "scheme=mine,nope,rope", "seed=0,1")
    assert status == 0 and out.count("and trains anyway: a later token moved") == 1
    assert out.index("trains anyway") < out.index("mine / seed 0: seen")
    assert "is not ranked since it sees later" in " ".join(posbench("report", "out").out.split())
    ranking = load_table("out", "ranking").set_index("variant")["mrr"]
    assert ranking.isna().to_dict() == {"mine": True, "nope": False, "rope": False}
    summary = load_table("out", "summary").set_index("variant")
    assert summary["faults"].notna().to_dict() == {"mine": True, "nope": False, "rope": False}


def test_fail_fast_trains_no_faulty_plug_in(posbench, mine, tmp_path):
    misspelled = mine("def baias(self, layer, hidden, positions): return -1.0 * positions.delta")
    status, out, _ = posbench("run", *misspelled, "--fail-fast", "--out", "out")
    assert (status, "did you mean 'bias'?" in out, weights(tmp_path / "out")) == (1, True, {})


@pytest.mark.parametrize(("task", "best", "other"), [("copy", 1, 0.2), ("text", 0.1, 2)])
def test_a_cheat_wins_nothing(task, best, other):
    flagged = {"faults": {"is_causal": "it looks ahead"}}
    cheat = seeds("cheat", best, [0] * 5, task=task)
    pairs = [(run.model_copy(update=flagged), scored) for run, scored in cheat]
    pairs += seeds("nope", other, task=task) + seeds("rope", other + 0.1, task=task)
    claim = {"claim": "c", "metric": "unseen_loss", "direction": "lower"}
    claim |= {"group": {"scheme": "cheat"}, "against": {"scheme": "nope"}}
    (verdict,) = report_of(pairs, claims=[claim]).tables["claims"].itertuples()
    assert verdict.verdict == "not_tested" and "cheat sees later tokens" in verdict.why
    report = report_of(pairs)
    assert "cheat" not in report.summary
    assert report.views["summary"][0].rows[-1][0] == "cheat (fails check)"
    table = report.tables["paper_table"]
    assert list(table["scheme"][table["best"]]) == ["rope" if task == "copy" else "nope"]
    assert "cheat sees later tokens, and is not ranked" in report_of(pairs, "cheat").summary


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("pass", set()),
        ("def bias(self, *_): return self.biass()\ndef biass(self): return None", set()),
        (
            "def embed(self, x, positions): return x + torch.randn_like(x)",
            {"agrees_in_blocks", "ignores_batch_mates", "keeps_no_state"},
        ),
        ("def embed(self, x, positions): return x[:, :, :: 1 + (x.shape[1] > 99)]", {"raises"}),
    ],
)
def test_nothing_else_is_taken_for_seeing_later_tokens(tmp_path, body, found):
    run = job(*TINY, "scheme=mine", config_dir=plug_in(tmp_path, body))
    assert set(faults.of_plug_ins(run.settings)) == found


def test_an_inner_scheme_and_a_task_are_checked_too(tmp_path):
    code = """
        import numpy as np
        from posbench import Task
        class Dice(Task):
            vocabulary = "ab"
            def sample(self, rng, count, length):
                return (np.random.randint(2, size=(count, length)),) * 2
    """
    write(plug_in(tmp_path, LEAKS), {"task/dice.py": code, "task/dice.yaml": "_target_: dice.Dice"})
    run = job(*TINY, "scheme=logit_scaling", "scheme.inner=mine", "task=dice", config_dir=tmp_path)
    assert set(faults.of_plug_ins(run.settings)) >= {"is_causal", "is_seeded"}


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("__import__('sys').exit(0)", 2),
        ("def __init__(self, setup): __import__('sys').exit(0)", 2),
        ("def embed(self, x, positions): __import__('sys').exit(0)", 1),
    ],
)
def test_an_exit_is_no_success(posbench, mine, command, body, status):
    ended = posbench(command, *mine(body))
    assert ended.status == status and "SystemExit: 0 (mine.py, line 5)" in ended.out + ended.err


def test_a_run_that_makes_no_progress_is_named_with_its_line(posbench, mine):
    body = """
        calls = 0
        def embed(self, x, positions):
            self.calls += self.training
            if self.calls == 3: __import__("time").sleep(2.5)
            return x
    """
    status, out, _ = posbench("run", *mine(body), "launcher.stall_seconds=0.2")
    assert status == 0
    assert re.search(r"mine / seed 0: no progress for \S+ s \(mine.py, line 9\)", out)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("def embed(self, x, positions): return x[0]", r"embed returned the shape .*\(B, T, W\)"),
        ("def embed(self, x, positions): x.add_(1)", "embed returned NoneType"),
        ("def at_site(self, site, layer, x, _): return x.mT", "at_site .* attention_input"),
        ("def rotate(self, layer, q, k, positions): return q", "rotate must return q and k"),
        ("def rotate(self, layer, q, k, _): return q, k[..., 1:]", r"rotate .*\(B, H, T, D\)"),
        ("def bias(self, layer, hidden, _): return hidden", r"bias .*\(B, H, T, T\) = \(16, 4,"),
        ("def attend(self, layer, q, k, v, *_): return v.transpose(1, 2)", "attend returned"),
    ],
)
def test_a_wrong_shape_names_its_hook(tmp_path, body, said):
    built = assembled(*TINY, "scheme=mine", config_dir=plug_in(tmp_path, body))
    with pytest.raises(ValueError, match=said):
        token_losses(built.model, probe_sequences(built))
