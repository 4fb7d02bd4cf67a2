"""The figures for a paper: which are drawn, and what their legends and captions say."""

import pytest
from kit import report_of, seeds, store, synthetic
from matplotlib.colors import to_rgb

from posbench import records
from posbench.analysis import study
from posbench.report import plots
from posbench.report.contents import compile_report
from posbench.report.figures import choice


def sketches(report):
    return choice.sketches(report, plots.by_kind(report))


def test_a_legend_is_in_numeric_order_and_matches_its_lines():
    bases = [5, 20, 100, 1000.5]
    report = report_of([synthetic("rope", unseen=1 / n, **{"scheme.base": n}) for n in bases])
    figure = sketches(report)["length-copy"].draw()
    (legend,), (axes,) = figure.legends, figure.axes
    assert [text.get_text() for text in legend.get_texts()] == [f"RoPE base={n}" for n in bases]
    assert [line.get_ydata()[-1] for line in axes.lines] == [1 / n for n in bases]

    def looks(lines):
        return [(line.get_color(), line.get_marker(), line.get_linestyle()) for line in lines]

    assert looks(legend.get_lines()) == looks(axes.lines)
    assert len({line.get_marker() for line in axes.lines}) == len(bases)
    lightness = [sum(to_rgb(line.get_color())) for line in axes.lines]
    assert lightness == sorted(set(lightness), reverse=True)
    assert axes.get_ylim()[1] > 1


def test_a_figure_has_the_focus_rope_and_the_best_and_says_that_there_are_more():
    pairs = [synthetic(f"s{n}", unseen=n / 100) for n in range(1, 20)] + [
        synthetic("rope", unseen=0)
    ]
    sketch = sketches(report_of(pairs, focus="s1"))["length-copy"]
    names = [text.get_text() for text in sketch.draw().legends[0].get_texts()]
    assert names == ["RoPE", "s1", *(f"s{n}" for n in range(14, 20))]
    assert "8 of 20 are drawn" in sketch.caption


def test_many_tasks_get_a_heat_map_and_their_curves_on_request():
    found = sketches(report_of([synthetic(name, task) for name in "abcde" for task in "vwxyz"]))
    assert [stem for stem in found if not found[stem].is_extra] == ["heat-map", "ranking"]
    assert "length-z" in found


@pytest.mark.parametrize("count", [1, 3])
def test_a_caption_names_bands_and_bars_only_where_there_are_seeds(count):
    found = sketches(report_of(seeds("nope", 0.5)[:count] + seeds("rope", 0.2)[:count]))
    assert ("Bands" in found["length-copy"].caption) == (count > 1)
    assert ("Bars" in found["ranking"].caption) == (count > 1)


def test_a_maps_caption_names_the_orange_lines_only_where_they_are_drawn(posbench, sweep):
    posbench("eval", sweep, "--attention", "seed=0")
    (path,) = sweep.glob("runs/*-rope-s0*/attention-*")
    record = records.read_if_whole(path)
    views = [view.model_copy(update={"tokens": []}) for view in record.views]
    path.write_text(record.model_copy(update={"views": views}).model_dump_json())
    found = sketches(compile_report(study.load([sweep])))
    for name, has_lines in (("nope", True), ("rope", False)):
        sketch = found[f"attention-maps-copy-{name}"]
        assert ("orange" in sketch.caption) == bool(sketch.draw().axes[0].lines) == has_lines


@pytest.mark.parametrize("task", ["copy", "text"])
def test_markers_stand_only_at_scored_lengths(task):
    lengths = [8, 15, 16, 64, 65, 400]
    report = report_of([synthetic("nope", task, lengths=lengths, **{"task.train_length": 64})])
    (line,) = sketches(report)[f"length-{task}"].draw().axes[0].lines
    assert len(line.get_xdata()) > 1 and set(line.get_xdata()) <= set(lengths)


def test_runs_that_all_diverged_at_once_get_a_report_without_curves(posbench, tmp_path):
    no_curve = {"curve": records.Curve(step=[], loss=[], peak=[])}
    pairs = [synthetic(name, diverged=True) for name in ("nope", "rope")]
    folder = store(tmp_path / "s", [(run.model_copy(update=no_curve), rest) for run, rest in pairs])
    assert posbench("report", folder, "--full").status == 0
    assert [path.name for path in folder.glob("report/figures/*.png")] == ["ranking.png"]
