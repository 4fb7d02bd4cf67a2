"""How each variant is drawn: one colour per scheme throughout, and a marker of its own."""

import zlib
from dataclasses import dataclass
from typing import Any

import pandas as pd

from posbench.records.variants import Key

# Okabe and Ito's colour-blind-safe palette, less its yellow, then Paul Tol's muted and dark ones.
# No palette keeps twenty colours apart for every reader, so markers differ too, and a panel holds
# few lines.
COLOURS = {
    "nope": "#000000",
    "rope": "#D55E00",
    "partial_rope": "#E69F00",
    "alibi": "#009E73",
    "t5": "#0072B2",
    "sinusoidal": "#CC79A7",
    "learned": "#56B4E9",
    "proportional_rope": "#999933",
    "rope_nope": "#882255",
    "inkling": "#332288",
    "fire": "#CC6677",
    "kerple": "#44AA99",
    "forget_gate": "#AA4499",
    "hard_alibi": "#117733",
    "cope": "#663333",
    "stick_breaking": "#777777",
    "windowed_bias": "#225555",
    "logit_scaling": "#666633",
    "mix": "#6699CC",
    "path": "#CC3311",
    "pope": "#EE7733",
    "nape": "#009988",
    "deltanet": "#222255",
}
PLUG_IN_COLOURS = ["#EE3377", "#33BBEE", "#997700", "#AA3377", "#004488", "#BB5566"]
MARKERS = "osD^vPX<>p*h"
DASHES = ["-", "--", ":", "-."]


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str
    dashes: str

    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "marker": self.marker, "linestyle": self.dashes}


def colours(schemes: list[str]) -> dict[str, str]:
    """A plug-in's colour follows from its name, unless another in the report has taken it."""
    chosen = {scheme: COLOURS[scheme] for scheme in schemes if scheme in COLOURS}
    for scheme in sorted(set(schemes) - set(chosen)):
        start = zlib.crc32(scheme.encode()) % len(PLUG_IN_COLOURS)
        order = PLUG_IN_COLOURS[start:] + PLUG_IN_COLOURS[:start] + list(COLOURS.values())[::-1]
        chosen[scheme] = next((c for c in order if c not in chosen.values()), order[0])
    return chosen


def styles(frame: pd.DataFrame) -> dict[Key, Style]:
    by_scheme = colours(list(frame["scheme"].unique()))
    places = {colour: i for i, colour in enumerate([*COLOURS.values(), *PLUG_IN_COLOURS])}
    found = {}
    for scheme, variants in frame.groupby("scheme")["variant"]:
        colour = by_scheme[scheme]
        for index, variant in enumerate(sorted(set(variants))):
            marker = MARKERS[(places[colour] + index) % len(MARKERS)]
            found[variant] = Style(colour, marker, DASHES[index % len(DASHES)])
    return found
