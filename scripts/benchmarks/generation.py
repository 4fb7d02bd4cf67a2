"""Tokens a second after a long prompt: the same blocks on posbench.Attention and in x-transformers.

Times are processor time on one thread, so other work on the machine counts for little.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.peers import default_matmul
from benchmarks.timing import Figure, alternate, fastest, figure, medians, ratios
from posbench import Attention, Cache

CONTEXT, WIDTH, HEADS, LAYERS, WINDOW = 2048, 512, 8, 2, 512
CALLS = 8  # tokens in a round
ROPE = {"rotary_pos_emb": True, "rotary_emb_dim": WIDTH // HEADS}
Options = dict[str, Any]
# For each scheme that both have: posbench's options, and x-transformers'.
SHARED: dict[str, tuple[Options, Options]] = {
    "nope": ({"scheme": "nope"}, {}),
    "rope": ({"scheme": "rope"}, ROPE),
    "rope, 2 key heads": ({"scheme": "rope", "kv_heads": 2}, ROPE | {"attn_kv_heads": 2}),
    "partial_rope": ({"scheme": "partial_rope"}, ROPE | {"rotary_emb_dim": WIDTH // HEADS // 4}),
    "sliding_window": (
        {"scheme": "sliding_window", "context": None, "pattern": [{"window": WINDOW}]},
        ROPE | {"attn_max_attend_past": WINDOW - 1},
    ),
    "rope with sinks": (
        {"scheme": "gpt_oss", "pattern": [{"sinks": True}]},
        ROPE | {"attn_head_learned_sink": True},
    ),
    "pope": ({"scheme": "pope"}, {"polar_pos_emb": True}),
    "alibi": ({"scheme": "alibi"}, {"alibi_pos_bias": True}),
    "t5": ({"scheme": "t5"}, {"rel_pos_bias": True}),
    "inkling": (
        {"scheme": "inkling", "global_every": 1, "extent": 1024},
        {"attn_use_rel_proj_pos_bias": True},
    ),
    "cope": ({"scheme": "cope"}, {"attn_use_cope": True}),
    "forget_gate": ({"scheme": "forget_gate"}, {"attn_data_dependent_alibi": True}),
}
NO_FLASH, NO_CACHE = {"t5", "cope"}, {"forget_gate"}  # in x-transformers
Reader = Callable[[Tensor], Tensor]  # it takes new tokens (B, T, W), and remembers them


def _ours(options: Options) -> Reader:
    blocks = []
    for layer in range(LAYERS):
        attention = Attention(width=WIDTH, heads=HEADS, layer=layer, layers=LAYERS, **options)
        up, down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        mlp = nn.Sequential(nn.LayerNorm(WIDTH), up, nn.GELU(), down)
        blocks.append((nn.LayerNorm(WIDTH), attention.eval(), mlp, Cache()))
    last_norm = nn.LayerNorm(WIDTH)

    def read(x: Tensor) -> Tensor:
        for norm, attention, mlp, cache in blocks:
            x = x + attention(norm(x), cache=cache)
            x = x + mlp(x)
        return last_norm(x)

    return read


def _theirs(options: Options, flash: bool) -> Reader:
    """As its own `generate` calls it: with every token so far, and a cache where it has one."""
    from x_transformers import Decoder

    shape = {"dim": WIDTH, "depth": LAYERS, "heads": HEADS, "attn_dim_head": WIDTH // HEADS}
    model = Decoder(**shape, attn_flash=flash, verbose=False, **options).eval()
    so_far, cache = None, None

    def read(x: Tensor) -> Tensor:
        nonlocal so_far, cache
        so_far = x if so_far is None else torch.cat([so_far, x], dim=1)
        y, kept = model(so_far, cache=cache, return_hiddens=True)
        cache = kept if model.can_cache_kv else None
        return y

    return read


@default_matmul()
@torch.inference_mode()
def _compare(name: str, rounds: int) -> Figure:
    ours, theirs = SHARED[name]
    torch.manual_seed(0)
    readers = {"posbench": _ours(ours), "x-transformers": _theirs(theirs, flash=False)}
    if name not in NO_FLASH:
        readers["x-transformers, flash"] = _theirs(theirs, flash=True)
    prompt, token = torch.randn(1, CONTEXT, WIDTH), torch.randn(1, 1, WIDTH)

    def timed(x: Tensor, rounds: int, calls: int) -> dict[str, list[float]]:
        contenders = {who: partial(read, x) for who, read in readers.items()}
        return alternate(contenders, rounds, calls, clock=time.process_time)

    first = timed(prompt, 1, 1)
    times = timed(token, *((3, 1) if name in NO_CACHE else (rounds, CALLS)))
    return figure(
        f"generation with {name}, times the tokens a second of x-transformers",
        ratios(times[fastest(times, but="posbench")], times["posbench"]),
        tokens_a_second=medians({who: [1 / each for each in own] for who, own in times.items()}),
        prompt_seconds=medians(first),
    )


def generation(rounds: int) -> Iterator[Figure]:
    for name in SHARED:
        yield _compare(name, rounds)
