"""The experiment's question, and its answer in plain words.

It comes from the verdict on one claim, or else from the ranking, and says no more than they do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from posbench.analysis import claim_runs, numeric
from posbench.analysis.study import Study
from posbench.analysis.variants import Key
from posbench.config.claims import Claim
from posbench.records import Question
from posbench.records.flat import format_value
from posbench.report import predictions, retrieval, standing
from posbench.report.standing import Standing
from posbench.report.views import METRICS
from posbench.report.words import counted, listed

Names = dict[Key, str]
Tables = dict[str, pd.DataFrame]
WHICH_IS_BEST = "Which does best on inputs longer than it was trained on?"
WHICH_OF_THESE = "Which of the chosen ones does best on inputs longer than it was trained on?"
OPENINGS = {"supported": "Yes.", "contradicted": "No.", "inconclusive": "Not settled."}


@dataclass(frozen=True)
class Answer:
    text: str
    # The figure that shows it:
    section: str = "summary"
    task: Key | None = None
    variants: Sequence[Key] = ()
    question: str = WHICH_IS_BEST


def _amount(value: float, claim: Claim, sign: str = "") -> str:
    return f"{value:{sign}.1%}" if claim.relative else f"{value:{sign}.2f}"


def _gap(pair: Any, claim: Claim, names: Names) -> str:
    side = "higher" if pair.effect > 0 else "lower"
    gap = f"{_amount(abs(pair.effect), claim)} {side} than" if pair.effect else "the same as"
    ends = [_amount(end, claim, "+") for end in (pair.effect_low, pair.effect_high)]
    bounds = " (95% interval of the difference: {} to {})".format(*ends)
    lengths = ""
    if claim.between:
        low, high = claim.between
        lengths = f" at length {low}" if low == high else f" at lengths {low} to {high}"
    return (
        f"The {METRICS[claim.metric]}{lengths} of {names[pair.variant]} is {gap} that of "
        f"{names[pair.against]}{bounds if pd.notna(pair.effect_low) else ''}"
    )


def _smallest_match(claim: Claim, pairs: pd.DataFrame, names: Names) -> Answer | None:
    """For a claim that a series of values all match one rival: from which value up they do."""
    series = numeric.series(pairs["variant"].unique())
    if not claim.margin or not series or len(series[0][1]) < len(pairs):
        return None
    key, variants = series[0]
    rows = list(pairs.set_index("variant", drop=False).loc[variants].itertuples())
    start = max((i + 1 for i, row in enumerate(rows) if row.verdict != "supported"), default=0)
    if start == len(rows):
        return None
    first, value = rows[start], format_value(dict(rows[start].variant.settings)[key])
    margin = f"{100 * claim.margin:g}%" if claim.relative else f"{claim.margin:g}"
    text = (
        f"The smallest {key.rpartition('.')[2]} shown to match is {value}: from "
        f"{names[first.variant]} up, the {METRICS[claim.metric]} is within {margin} of that of "
        f"{names[first.against]}."
    )
    if start:
        below = rows[start - 1]
        outcome = "falls short" if below.verdict == "contradicted" else "is not settled"
        text += f" The next one down {outcome}. {_gap(below, claim, names)}."
    return Answer(text, "sweeps", first.task_setting)


def _from_claim(claim: Claim, row: Any, pairs: pd.DataFrame, names: Names) -> Answer:
    if found := _smallest_match(claim, pairs, names):
        return found
    pair = next(pairs[pairs["decides"]].itertuples())
    text = f"{OPENINGS[row.verdict]} {_gap(pair, claim, names)}"
    text += f", in the least favourable of {len(pairs)} comparisons." if len(pairs) > 1 else "."
    if row.verdict == "supported" and pair.tasks_low <= 0 <= pair.tasks_high and claim.direction:
        text += " That holds on these tasks, and is not shown for others like them."
    if row.verdict == "inconclusive" and pd.notna(row.seeds_needed):
        text += f" It would take more than {counted(row.seeds, 'seed')} to tell."
    is_ranked = claim.metric == "mrr" or not pair.task_setting.name
    section, task = ("ranking", None) if is_ranked else ("summary", pair.task_setting)
    return Answer(text, section, task, [pair.variant, pair.against])


def _from_references(found: dict[str, pd.DataFrame], names: Names) -> Answer | None:
    if "references" not in found or (checks := found["references"].dropna(subset="matches")).empty:
        return None
    missed = checks[~checks["matches"]]
    text = "Not all. " if len(missed) else "Yes. "
    text += (
        f"{len(checks) - len(missed)} of {counted(len(checks), 'score')} are within the tolerance."
    )
    cases = [
        f"{names[row.variant]} on {row.task_setting} ({row.mean:.2f} against {row.reference:.2f})"
        for row in missed.itertuples()
    ]
    return Answer(text + (f" Outside it: {listed(cases)}." if cases else ""), "references")


def _from_scores(study: Study, focus: Sequence[Key], found: Standing | None) -> Answer:
    if found:
        text = standing.of_focus(found) if focus else standing.of_leader(found)
        text += standing.unlearned(study.main(), found.subject)
        variants = [found.subject, found.pairs["against"].iloc[0]]
        if not found.is_by_loss:
            return Answer(text, "ranking", None, variants)
        own = study.frame[study.frame["variant"] == found.subject]
        return Answer(text, "summary", own["task_setting"].iloc[0], variants)
    if study.frame["sees_later"][study.frame["variant"].isin(focus) | (not focus)].any():
        return Answer("Not settled. A scheme that sees later tokens is not compared with others.")
    if study.main().frame["variant"].nunique() == 1:
        return Answer("There is one variant, and so nothing to compare it with.")
    return Answer("No two variants have scores past the training length on the same task and seed.")


def _past_the_context(claim: Claim, summary: pd.DataFrame, answer: Answer, names: Names) -> Answer:
    """A match on the trained lengths must not pass for one beyond them."""
    on_task = summary[summary["task_setting"] == answer.task].set_index("variant")
    losses = on_task["unseen_loss"].dropna()
    if claim.metric != "seen_loss" or not claim.margin or len(losses) < 2:
        return answer
    text = (
        f" Past the training length, {names[losses.idxmax()]} is the worst of the {len(losses)}: "
        f"its loss is {losses.max():.2f}, and the lowest is {losses.min():.2f}."
    )
    return replace(answer, text=answer.text + text)


def _asked(study: Study) -> Question:
    """The first that a sweep states. Without one, the first claim is the question."""
    sweeps = study.results.sweeps.values()
    claims = (Question(text="", claim=each["claim"]) for s in sweeps for each in s.claims)
    stated = [*(sweep.question for sweep in sweeps if sweep.question), *claims]
    return stated[0] if stated else Question(text="", claim=None)


def _to_claim(study: Study, tables: Tables, asked: Question, names: Names) -> Answer | None:
    claims = [each.claim for each in claim_runs.stated(study)]
    for claim, row in zip(claims, tables["claims"].itertuples(), strict=True):
        if claim.claim == asked.claim and row.compared:
            pairs = tables["claim_pairs"][tables["claim_pairs"]["claim_number"] == row.Index + 1]
            found = _from_claim(claim, row, pairs, names)
            found = _past_the_context(claim, tables["summary"], found, names)
            return replace(found, question=asked.text or f"Does this hold? {claim.claim}")
    return None


def _retrieval_rows(study: Study, tables: Tables) -> pd.DataFrame:
    """Those of the main variants."""
    rows = tables.get("retrieval", pd.DataFrame(columns=["variant"]))
    return rows[rows["variant"].isin(study.main().frame["variant"])]


def _from_retrieval(study: Study, rows: pd.DataFrame, names: Names) -> Answer | None:
    """Where facts in text are all that was run."""
    tasks = study.main().frame["task_setting"].unique()
    if len(tasks) > 1 or rows.empty:
        return None
    rows = rows[rows["task_setting"] == tasks[0]]
    if rows.empty:
        return None
    text = retrieval.in_words(rows, names)
    return Answer(text, "retrieval", tasks[0], list(rows["variant"]), retrieval.QUESTION)


def _to_question(
    study: Study, tables: Tables, focus: Sequence[Key], found: Standing | None, names: Names
) -> Answer:
    """A focus or a choice among the runs asks a question of its own."""
    by_scores, on_text = _from_scores(study, focus, found), _retrieval_rows(study, tables)
    if found and len(on_text):
        by_scores = replace(
            by_scores, text=by_scores.text + retrieval.in_brief(on_text, names, focus)
        )
    if focus:
        question = f"How does {listed(names[each] for each in focus)} compare with the others?"
        return replace(by_scores, question=question)
    by_retrieval = _from_retrieval(study, on_text, names)
    if study.chosen:
        return by_retrieval or replace(by_scores, question=WHICH_OF_THESE)
    asked = _asked(study)
    if asked.claim is not None:
        return _to_claim(study, tables, asked, names) or by_scores
    if checked := _from_references(tables, names):
        return replace(checked, question=asked.text or "Do these runs match the stated results?")
    best = by_retrieval or by_scores
    return replace(best, question=asked.text or best.question)


def answer(
    study: Study, tables: Tables, focus: Sequence[Key], found: Standing | None, names: Names
) -> Answer:
    """An answer on text ends with how far large models agree."""
    given = _to_question(study, tables, focus, found, names)
    if focus or "predictions" not in tables:
        return given
    return replace(given, text=f"{given.text} {predictions.in_words(tables['predictions'])}")
