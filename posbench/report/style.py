"""How curves are told apart: by colour, and in greyscale by marker and dashes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_hex, to_rgb

from posbench.analysis import numeric
from posbench.analysis.variants import Key
from posbench.records.flat import in_order

Colours = Mapping[Key, str]

# Each shows on white and on near black. The first seven follow Okabe and Ito's palette, which
# colour-blind readers can tell apart. Legends list the schemes in this order.
SCHEME_COLOURS = {
    "nope": "#7f7f7f",
    "rope": "#d55e00",
    "partial_rope": "#db9400",
    "alibi": "#009e73",
    "t5": "#0072b2",
    "sinusoidal": "#cc79a7",
    "learned": "#45a8e0",
    "proportional_rope": "#a55a4b",
    "rope_nope": "#ff785a",
    "inkling": "#785aa5",
    "fire": "#d21e3c",
    "kerple": "#87a569",
    "forget_gate": "#78691e",
    "hard_alibi": "#78a500",
    "cope": "#007878",
    "stick_breaking": "#0087ff",
    "windowed_bias": "#a596c3",
    "logit_scaling": "#785a78",
    "mix": "#d2874b",
    "path": "#9669f0",
    "pope": "#a5960f",
    "nape": "#2d781e",
    "deltanet": "#a53c96",
    "gemma3": "#d21e0f",
    "cohere2": "#c38787",
    "swan": "#b49669",
    "smollm3": "#5a785a",
    "gpt_oss": "#f069b4",
    "sliding_window": "#8796f0",
    "llama4": "#a53cc3",
    "lerope": "#c378d2",
    "path_fox": "#c300a5",
    "qwen3_next": "#69a5b4",
    "hf": "#ff0069",
    "combined": "#5a69d2",
    "scale_invariant": "#b44b00",
    "bam": "#00a5a5",
    "kimi_linear": "#3c78a5",
}
SPARE_COLOURS = ["#e0218a", "#00b44b", "#f069e1", "#b43c69", "#ff6987"]  # for plug-ins first
PALETTE = [*SPARE_COLOURS, *SCHEME_COLOURS.values()]
RAMPS = ("Blues", "Oranges", "Greens", "Purples")
MARKERS = "osD^vPX*"
DASHES = ["-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2))]
MOST_CURVES = len(MARKERS)


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str
    dashes: Any

    @property
    def size(self) -> float:
        """So that each shape has about the same ink."""
        return {"*": 7, "s": 3.9, "D": 3.7, "o": 4.4}.get(self.marker, 5.2)

    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "marker": self.marker, "ls": self.dashes, "ms": self.size}


def order(variant: Key) -> tuple[Any, ...]:
    schemes = [*SCHEME_COLOURS, variant.name]
    settings = [(key, in_order(value)) for key, value in variant.settings]
    return schemes.index(variant.name), variant.name, settings


def _ramps(variants: Sequence[Key]) -> dict[Key, str]:
    """From light to dark as the number grows, short of black."""
    found = numeric.series(variants)
    ramps = [("viridis_r", 0.12, 0.75)] if len(found) == 1 else [(n, 0.45, 0.85) for n in RAMPS]
    return {
        variant: to_hex(mpl.colormaps[ramp](place))
        for (_, own), (ramp, lightest, darkest) in zip(found, ramps, strict=False)
        for variant, place in zip(own, np.linspace(lightest, darkest, len(own)), strict=True)
    }


def _farthest(taken: Iterable[str]) -> str:
    others = list(map(to_rgb, taken))
    return max(PALETTE, key=lambda c: min((math.dist(to_rgb(c), o) for o in others), default=1))


def colours(variants: Iterable[Key]) -> dict[Key, str]:
    """One for each variant of a report. A scheme's plainest variant has the scheme's own."""
    ordered = sorted(set(variants), key=order)
    found = _ramps(ordered)
    plug_ins = dict.fromkeys(each.name for each in ordered if each.name not in SCHEME_COLOURS)
    unused = SCHEME_COLOURS | dict(zip(plug_ins, SPARE_COLOURS, strict=False))
    for variant in ordered:
        if variant not in found and variant.name in unused:
            found[variant] = unused.pop(variant.name)
    for variant in ordered:
        if variant not in found:
            free = set(PALETTE) - set(found.values())
            found[variant] = (
                _farthest(found.values()) if free else PALETTE[len(found) % len(PALETTE)]
            )
    return found


def styles(variants: Sequence[Key], known: Colours) -> dict[Key, Style]:
    """For one panel. `known` has the report's colours."""
    ordered, found = sorted(variants, key=order), dict[Key, Style]()
    wanted = colours(ordered) | dict(known)
    for variant, marker, dashes in zip(ordered, MARKERS, cycle(DASHES), strict=False):
        taken = [look.colour for look in found.values()]
        # Only in a report with more variants than there are colours can two have the same.
        colour = _farthest(taken) if wanted[variant] in taken else wanted[variant]
        found[variant] = Style(colour, marker, dashes)
    return found
