"""The real W&B client, offline or against a stand-in on loopback, read back from what it wrote."""

import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from kit import TINY, make_plan, write
from wandb_stand_in import StandIn

from posbench import load_results
from posbench.records.results import load
from posbench.tracking import dashboard


def read_back(kind, folder):
    """The records of one kind in an offline run, as the client's own reader gives them."""
    command = [Path(sys.executable).with_name("wandb"), "leet", "inspect", "--json", folder]
    written = map(json.loads, subprocess.check_output(command, text=True).splitlines())
    return [record[kind] for record in written if record["type"] == kind]


def offline_runs(folder):
    return sorted(folder.glob("wandb/offline-run-*"))


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    """No key or setting of the developer's is ever read."""
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR", "NETRC"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    monkeypatch.delenv("WANDB_MODE")


@pytest.fixture
def server(monkeypatch):
    with StandIn() as stand_in:
        monkeypatch.setenv("WANDB_BASE_URL", stand_in.url)
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        yield stand_in
        stand_in.shutdown()


def test_each_run_is_logged_offline_by_default(posbench, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_PROJECT", "from-the-environment")
    assert posbench("run", *TINY, "scheme=rope", "seed=0,1", "--out", "out").status == 0
    first, second = offline_runs(tmp_path / "out")
    history = [record["item"] for record in read_back("history", first)]
    table = load_results(tmp_path / "out")
    own = table[table["run"].map(lambda run: run in first.name)]
    assert [row["step"] for row in history if "copy/train_loss" in row] == [1, 2, 3, 4, 5]
    logged = [(row["length"], row["copy/exact_match"], row["copy/loss"]) for row in history[5:]]
    assert logged == list(zip(own["length"], own["exact_match"], own["loss"], strict=True))

    opened = [read_back("run", folder)[0] for folder in (first, second)]
    assert {run["display_name"] for run in opened} == {f"copy / rope / seed {n}" for n in (0, 1)}
    assert opened[0]["run_group"] == opened[1]["run_group"]
    assert opened[0]["project"] == "from-the-environment"
    config = opened[0]["config"]["update"]
    assert (config["scheme"], config["train/steps"]) == ("rope", 5)
    axes = {metric["name"]: metric["step_metric"] for metric in read_back("metric", first)}
    assert (axes["copy/exact_match"], axes["copy/train_loss"]) == ("length", "step")


def test_runs_on_two_files_are_named_by_the_files(posbench, tmp_path, server):
    rows = [f"{n} {n + 1} {n + 2} {n + 3},{n}\n" for n in range(200)]
    write(".", {"a.txt": "".join(rows) * 4, "b.txt": "".join(reversed(rows)) * 4})
    grid = [*TINY, "task=text", "task.path=a.txt,b.txt", "scheme=rope"]
    assert posbench("run", *grid, "--out", "out").status == posbench("sync", "out").status == 0
    expected = {f"text path={name} / rope / seed 0" for name in ("a.txt", "b.txt")}
    offline = [read_back("run", folder)[0] for folder in offline_runs(tmp_path / "out")]
    assert {run["display_name"] for run in offline} == expected
    assert {run["displayName"] for run in server.runs.values()} == expected


def test_a_report_adds_one_run_with_its_tables_and_first_figure(posbench, sweep, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    for _ in range(2):
        assert posbench("report", sweep).status == 0
    (run,) = offline_runs(sweep / "report")
    tables = {path.name.partition("_0_")[0]: path for path in run.glob("files/media/table/*")}
    assert {"summary", "ranking", "claims", "head_to_head"} <= set(
        tables
    ) and "lengths" not in tables
    assert [row[2] for row in json.loads(tables["summary"].read_text())["data"]] == ["nope", "rope"]
    assert len(list(run.glob("files/media/images/figures/*.png"))) == 1


def test_sync_replays_a_copied_folder_once(posbench, sweep, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    moved = shutil.move(sweep, tmp_path / "from elsewhere")
    assert "4 sent" in posbench("sync", moved).out
    assert "4 already there" in posbench("sync", moved).out
    assert len(offline_runs(moved)) == 4


def test_online_sync_sends_each_run_once_and_saves_a_workspace(
    posbench, sweep, server, monkeypatch
):
    monkeypatch.setenv("WANDB_ENTITY", "team")
    status, out, _ = posbench("sync", sweep)
    assert status == 0 and f"Workspace: {server.url}/team/posbench?" in out
    assert "4 already there" in posbench("sync", sweep).out
    assert [len(run["history"]) for run in server.runs.values()] == [60 + 8] * 4
    assert len({run["groupName"] for run in server.runs.values()}) == 2
    (view,) = server.views
    spec = json.loads(view["spec"])["section"]
    (section,) = spec["panelBankConfig"]["sections"]
    panel = section["panels"][0]["config"]
    assert (section["name"], panel["xAxis"], panel["metrics"]) == (
        "copy",
        "length",
        ["copy/exact_match"],
    )
    assert spec["runSets"][0]["grouping"] == [{"section": "run", "name": "group"}]


def test_a_deleted_run_is_skipped_and_any_folder_name_gets_a_full_workspace(
    posbench, sweep, server
):
    folder = sweep.rename(sweep.with_name("quick+smoke=1"))
    run, scored = load([folder]).scored()[0]
    server.deleted.add(dashboard._identity(run.settings, scored.settings))
    status, out, _ = posbench("sync", folder)
    assert status == 1 and out.count("is skipped") == 1 and "3 sent" in out and "1 skipped" in out
    (view,) = server.views
    spec = json.loads(view["spec"])["section"]
    assert view["displayName"] == "posbench quick smoke 1" and spec["settings"]["maxRuns"] == 4


def test_an_agents_variables_and_empty_ones_change_nothing(posbench, server, monkeypatch):
    agent = {"SWEEP_ID": "sw1", "RUN_ID": "abc", "PROJECT": "", "MODE": "", "ENTITY": ""}
    for name, value in agent.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    assert posbench("run", *TINY, "--dry-run").status == 0
    assert posbench("run", *TINY, "seed=0,1", "wandb.mode=online").status == 0
    assert [(run["project"], run.get("sweep")) for run in server.runs.values()] == [
        ("posbench", None)
    ] * 2


def test_remove_deletes_offline_copies_and_names_those_online(posbench, tmp_path, server):
    posbench("run", *TINY, "seed=0,1", "--out", "out")
    posbench("sync", "out")
    (run,) = set(load_results("out").query("seed == 1")["run"])
    out = posbench("remove", "out", "seed=1", "--yes").out
    assert out.count("W&B still has") == 1 and run in out and "project posbench" in out
    assert len(offline_runs(tmp_path / "out")) == 1 and not list(tmp_path.glob(f"out/**/*{run}*"))


def test_tuning_and_scores_during_training_reach_the_dashboard(posbench, server):
    tuned = ["tune.lr=[1e-3,1e-2]", "tune.seeds=1", "eval.every=2", "wandb.mode=disabled"]
    assert posbench("run", *TINY, *tuned, "--out", "out").status == 0
    assert posbench("sync", "out").status == 0
    rows = [row for run in server.runs.values() for row in run["history"]]
    assert [row["step"] for row in rows if "copy/unseen" in row] == [2, 4, 5]
    assert [row["candidate"] for row in rows if "copy/trial_score" in row] == [0, 1]
    (section,) = json.loads(server.views[0]["spec"])["section"]["panelBankConfig"]["sections"]
    axes = {panel["config"]["metrics"][0]: panel["config"]["xAxis"] for panel in section["panels"]}
    assert (axes["copy/unseen"], axes["copy/trial_score"]) == ("step", "candidate")


def test_a_projects_name_stays_as_typed_and_is_checked_before_training(posbench, tmp_path):
    write(tmp_path, {"config.yaml": "wandb: {project: 1.10}\nwandb.entity: 007"})
    typed = make_plan("wandb.project=1.10", "wandb.entity=1e3").settings.wandb
    saved = make_plan(config_dir=tmp_path).settings.wandb
    assert (typed.project, typed.entity, saved.project, saved.entity) == (
        "1.10",
        "1e3",
        "1.10",
        "007",
    )
    status, _, err = posbench("run", *TINY, f"wandb.project={'p' * 129}")
    assert (status, "W&B takes 128" in err) == (2, True)


def test_online_streams_while_training_and_repeats_no_point(posbench, server, monkeypatch):
    sent, send = [], dashboard.Dashboard.send
    monkeypatch.setattr(
        dashboard.Dashboard, "send", lambda *a: sent.append(a[1].get("do")) or send(*a)
    )
    assert posbench("run", *TINY, "train.steps=300", "wandb.mode=online").status == 0
    assert sent[1] == "stream" and sent[-1] == "finish"
    (run,) = server.runs.values()
    assert [row["step"] for row in run["history"] if "step" in row] == list(range(3, 301, 3))


def test_a_missing_key_costs_a_warning(posbench, tmp_path):
    status, out, _ = posbench("run", *TINY, "wandb.mode=online", "--out", "out")
    assert status == 0 and "W&B: cannot go online" in out
    assert len(offline_runs(tmp_path / "out")) == 1
    assert posbench("sync", "out").status == 1


def test_a_server_that_never_answers_costs_a_warning(posbench, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{mute.getsockname()[1]}")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        status, out, _ = posbench("run", *TINY, "wandb.mode=online", "--out", "out")
    assert status == 0 and "W&B: cannot go online" in out
    assert len(load_results(tmp_path / "out")) == 8


def test_a_server_that_dies_during_the_sweep_does_not_hang_it(posbench, server, monkeypatch):
    monkeypatch.setattr(dashboard, "PATIENCE_SECONDS", 6)
    monkeypatch.setattr(server, "stream", None)  # every upload now drops its connection
    status, out, _ = posbench("run", *TINY, "wandb.mode=online")
    assert status == 0 and "`posbench sync` sends them later" in out


def test_someone_elses_folder_sends_nothing_and_names_no_entity(posbench, sweep, server):
    for path in sweep.glob("sweeps/*.json"):
        theirs = {"wandb": {"mode": "online", "entity": "them", "project": "theirs"}}
        path.write_text(json.dumps(json.loads(path.read_text()) | theirs))
    assert posbench("report", sweep).status == 0
    assert not server.runs and len(offline_runs(sweep / "report")) == 1
    status, out, _ = posbench("sync", sweep)
    assert status == 0 and len(server.runs) == 4 and "/them/" not in out
