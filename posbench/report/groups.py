"""Which variants share a figure: few enough to tell apart, and those being compared together."""

import math
from collections.abc import Collection, Iterable, Sequence

from posbench.analysis import numeric
from posbench.analysis.variants import Key
from posbench.report.style import MOST_CURVES


def evenly(variants: Sequence[Key], most: int = MOST_CURVES) -> list[list[Key]]:
    size = math.ceil(len(variants) / math.ceil(len(variants) / most)) if variants else 1
    return [list(variants[start : start + size]) for start in range(0, len(variants), size)]


def together(
    best_first: Sequence[Key], compared: Iterable[Collection[Key]], focus: Collection[Key]
) -> list[list[Key]]:
    """A numeric series, a scheme's variants and each set in `compared` stay in one group if they
    fit, even where that repeats a variant. The focus is in every group."""
    anchors = [each for each in best_first if each in focus] if len(focus) <= 2 else []
    variants = [each for each in best_first if each not in anchors]
    room, groups = MOST_CURVES - len(anchors), list[set[Key]]()
    series = [own for _, own in numeric.series(variants)]
    schemes = dict.fromkeys(variant.name for variant in variants)
    families = [[each for each in variants if each.name == scheme] for scheme in schemes]
    claimed = [[each for each in variants if each in own] for own in compared]
    wanted = [own for own in (*families, *series, *claimed) if 1 < len(own) <= room]
    for own in (*wanted, *(own for own in series if len(own) > room), variants):
        undrawn = [each for each in own if not any(each in group for group in groups)]
        for part in [own] if own in wanted else evenly(undrawn, room):
            fitting = (group for group in groups if len(group.union(part)) <= room)
            if (group := max(fitting, key=lambda g: len(g & set(part)), default=None)) is None:
                groups.append(group := set())
            group.update(part)
    found = [[each for each in variants if each in group] for group in groups]
    found.sort(key=lambda group: variants.index(group[0]))
    return [anchors + group for group in found or [[]]]
