"""What tuning tried, what it chose and why."""

import numpy as np
import pandas as pd

from posbench.records import choice, digest, intent
from posbench.records.variants import seedless
from posbench.report.study import Study

NAMES = ["task", "variant", "train_length", "task_setting", "scheme", "assisted"]
COLUMNS = [
    *("task", "variant", "candidate", "score", "chosen", "at_edge", "why", "by", "metric"),
    *("seeds", "seeds_learned", "seen_loss", "trial_length", "trial_steps", "seconds"),
    *NAMES[2:],
]


def table(study: Study) -> pd.DataFrame:
    searches = {digest(key): search for _, _, search, key in intent.searches(study.results)}
    rows = []
    for index, names in (
        study.plain_runs().drop_duplicates(["task_setting", "variant"])[NAMES].iterrows()
    ):
        settings = {k: v for k, v in seedless(study.settings[index]).items() if k[:5] != "eval."}
        if not (search := searches.get(digest(settings))):
            continue
        for place, candidate in enumerate(search.candidates):
            is_chosen, trials = place == search.chosen, candidate.trials
            rows.append(
                {
                    **names,
                    "candidate": choice.name(candidate),
                    "score": choice.score(candidate, search.metric),
                    "chosen": is_chosen,
                    "at_edge": is_chosen and bool(choice.edges(search)),
                    "why": search.why * is_chosen,
                    "by": search.by,
                    "metric": search.metric,
                    "seeds": len(trials),
                    "seeds_learned": pd.NA
                    if trials[0].learned is None
                    else choice.learned(candidate),
                    "seen_loss": choice.seen_loss(candidate),
                    "trial_length": search.train_length,
                    "trial_steps": search.steps,
                    "seconds": sum(trial.seconds for trial in trials),
                    **candidate.values,
                }
            )
    values = sorted({key for row in rows for key in row} - set(COLUMNS))
    found = pd.DataFrame(rows, columns=COLUMNS + values).astype({"seeds_learned": "Int64"})
    return found.replace({"score": {np.inf: np.nan}, "seen_loss": {np.inf: np.nan}})
