"""`posbench pack` and `posbench verify`, and a report's references.bib."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import yaml
from kit import ALL_SCHEMES, CATALOG, ROOT, TASKS, TINY, report_of, seeds, synthetic, write

from posbench import api, load_results, load_table, records
from posbench.analysis import reruns
from posbench.records import packs, published
from posbench.report import citations

CONF = {
    "mine.py": """
        #!/usr/bin/env python
        import os
        from parts.slope import SLOPE
        from posbench import Scheme

        if mark := os.environ.get("MARK"):
            open(mark, "w").close()

        class Mine(Scheme):
            def bias(self, layer, hidden, positions):
                return -SLOPE * positions.delta
    """,
    "parts/slope.py": "SLOPE = 0.5",
    "scheme/mine.yaml": "_target_: mine.Mine\nlabel: Mine & yours",
    "scheme/unused.yaml": "_target_: private.Idea",
    "experiment/trial.yaml": "scheme: mine\nwandb: {entity: alice, project: 'her lab'}",
}


@pytest.fixture(scope="module")
def _entered(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("alice"), {f"conf/{k}": v for k, v in CONF.items()})
    grid = ["experiment=trial", *TINY, "train.steps=30", "seed=0,1"]
    api.run(grid, folder / "out", config_dir=folder / "conf")
    return folder


@pytest.fixture
def entry(_entered, posbench, tmp_path, monkeypatch):
    """entry.zip, made from a copy of the folder `out`. Its plug-in leaves the file `ran`."""
    shutil.copytree(_entered / "out", "out")
    monkeypatch.setenv("MARK", str(tmp_path / "ran"))
    assert posbench("pack", "out", "--out", "entry.zip").status == 0
    return Path("entry.zip")


def rezip(path, changes):
    members = published.members(path) | changes
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_a_pack_holds_what_ran_and_nothing_private(entry, _entered):
    members = published.members(entry)
    own = ["experiment/trial.yaml", "mine.py", "parts/slope.py", "scheme/mine.yaml"]
    assert sorted(members) == [*(f"conf/{n}" for n in own), "records.jsonl", "records.sha256"]
    assert members["conf/mine.py"] == (_entered / "conf/mine.py").read_bytes()
    assert yaml.safe_load(members["conf/experiment/trial.yaml"])["scheme"] == "mine"
    for secret in (b"alice", b"her lab", b"/tmp"):
        assert not any(secret in content for content in members.values())


def test_a_pack_reads_as_its_folder_does_and_runs_nothing(entry, posbench):
    pd.testing.assert_frame_equal(load_table(entry, "summary"), load_table("out", "summary"))
    assert posbench("report", entry).status == posbench("status", entry).status == 0
    assert Path("results/reports/entry/report.html").exists() and not Path("ran").exists()
    assert posbench("pack", entry, "--out", "again.zip").status == 0
    assert Path("again.zip").read_bytes() == entry.read_bytes()
    assert posbench("remove", entry, "seed=0", "--yes").status == 2


def test_pack_replaces_only_a_pack_whose_runs_it_keeps(entry, posbench, sweep):
    write(".", {"thesis.zip": "words"})
    for out in (entry, "thesis.zip", "entry.tar"):
        assert posbench("pack", sweep, "--out", out).status == 2
    assert posbench("pack", "out", sweep, "--out", entry).status == 0
    assert load_results(entry)["run"].nunique() == 6 and Path("thesis.zip").read_text() == "words"
    assert "cannot be unzipped" in posbench("report", "thesis.zip").err


def test_verify_lists_the_code_and_asks_before_it_runs_any(entry, posbench):
    status, out, _ = posbench("verify", entry)
    assert status == 1 and "mine.py" in out and "slope.py" in out and not Path("ran").exists()
    status, out, _ = posbench("verify", entry, "--yes")
    assert status == 0 and "2 of 2 runs agree" in out and Path("ran").exists()
    assert not Path("results").exists()


def test_verify_fails_on_scores_edited_before_or_after_packing(entry, posbench):
    text = published.members(entry)[records.PACKED]
    rezip(
        entry,
        {records.PACKED: re.sub(rb'"exact_match":0\.0,', b'"exact_match":0.5,', text, count=1)},
    )
    status, out, _ = posbench("verify", entry, "--yes")
    assert status == 1 and "edited" in out and not Path("ran").exists()

    path = next(Path("out").glob("runs/*/eval-*.json"))
    evaluation = json.loads(path.read_text())
    evaluation["scores"][-1]["exact_match"] += 0.25
    path.write_text(json.dumps(evaluation))
    assert posbench("pack", "out").status == 0
    status, out, _ = posbench("verify", "out.zip", "--yes", "--runs", 1)
    assert status == 1 and "differs" in out


@pytest.mark.parametrize(
    ("name", "said"), [("conf/parts/slope.py", "other code"), ("conf/../../x.py", "outside")]
)
def test_verify_refuses_other_code_and_files_outside_the_pack(entry, posbench, name, said):
    rezip(entry, {name: b"SLOPE = 0.25"})
    status, _, error = posbench("verify", entry, "--yes")
    assert status == 2 and said in error


def test_a_pack_leaves_out_a_users_data_which_verify_then_asks_for(posbench):
    rows = "".join(f"{'a ' * n}{m},secret {m}\n" for n in range(4) for m in range(9))
    write(".", {"pairs.csv": f"prompt,answer\n{rows}"})
    assert posbench("run", *TINY, "task=file", "task.path=pairs.csv", "--out", "out").status == 0
    assert "secret" in next(Path("out").glob("runs/*/eval-*")).read_text()
    assert posbench("pack", "out").status == 0
    assert b"secret" not in published.members(Path("out.zip"))[records.PACKED]
    assert "task.path" in posbench("verify", "out.zip").err
    assert posbench("verify", "out.zip", "--task-path", "pairs.csv").status == 0


def test_another_cpus_run_may_drift_but_only_so_far():
    def rerun(unseen, first_loss=2.0):
        run, evaluation = synthetic(unseen=unseen)
        curve = records.Curve(step=[1, 2], loss=[first_loss, 1.1], peak=[2.0, 1.1])
        return reruns.compare(
            synthetic(unseen=0.9), (run.model_copy(update={"curve": curve}), evaluation)
        )

    assert rerun(0.8).differs_in == [] and not rerun(0.8).is_identical
    assert rerun(0.2).differs_in == ["unseen score"]
    assert rerun(0.9, first_loss=2.5).differs_in == ["first steps"]
    assert reruns.is_biased(4 * [rerun(0.5)]) and not reruns.is_biased([rerun(0.5), rerun(1)])
    assert reruns.compare(synthetic(unseen=0.9), synthetic(unseen=0.8)).differs_in


@pytest.mark.parametrize("name", published.names())
def test_a_published_sweep_is_as_it_was_packed(name):
    assert not packs.was_edited(Path(f"published:{name}"))


def test_every_built_ins_paper_has_a_whole_entry():
    known = (ROOT / "posbench/report/papers.bib").read_text()
    for config in [*(f"scheme/{n}" for n in ALL_SCHEMES), *(f"task/{n}" for n in TASKS)]:
        if paper := yaml.safe_load(CATALOG.path(config).read_text()).get("paper"):
            assert f"url = {{{paper}}}" in known, config


def test_references_cite_each_paper_once_and_keep_a_users_text_as_text():
    own_entry = "@article{me2026, title = {Mine}}"
    about = {
        "scheme/a": records.About(paper=own_entry),
        "scheme/b": records.About(label="B_1 }", paper=r"\input{x} 50% https://example.org/b"),
        "scheme/c": records.About(paper="arXiv:2104.09864v5"),
    }
    pairs = [pair for name in ("nope", "rope", "a", "b", "c", "d") for pair in seeds(name, 0.5)]
    text = citations.bibliography(report_of(pairs, about=about).study)
    assert len(re.findall("^@", text, re.M)) == 4 and own_entry in text
    assert "% scheme=nope task=copy\n@misc{kazemnejad" in text and "% scheme=c scheme=rope" in text
    assert "url = {https://example.org/b}" in text and r"50\%" in text
    assert r"\input" not in text and text.count("{") == text.count("}")


def test_the_citation_file_has_the_projects_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert f'version = "{citation["version"]}"' in (ROOT / "pyproject.toml").read_text()


def test_a_plug_in_that_lies_beside_its_yaml_file_verifies(posbench):
    code = "from posbench import Scheme\nclass Mine(Scheme): pass"
    write("conf", {"Schemes/mine.py": code, "Schemes/mine.yml": "_target_: mine.Mine"})
    assert posbench("run", *TINY, "scheme=mine", "--config-dir", "conf").status == 0
    assert posbench("pack", "results/custom").status == 0
    assert posbench("verify", "custom.zip", "--yes").status == 0
