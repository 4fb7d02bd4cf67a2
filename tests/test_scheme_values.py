"""Schemes against worked values, and against plain loops written from their formulas."""

import math

import pytest
import torch
from kit import positions, scheme
from torch.testing import assert_close

from posbench.errors import NotApplicable
from posbench.model.recurrent import mlstm

T = 9


def qkv(tokens=T):
    torch.manual_seed(1)
    return *torch.randn(3, 1, 4, tokens, 8), torch.randn(1, tokens, 32)


def turned(rope, x, at):
    x = torch.tensor(x, dtype=torch.float32).view(1, 1, 1, -1)
    return rope.rotate(0, x, x, positions([at]))[0].flatten()


def by_loop(weight, tokens=T):
    """(H, T, T) from weight(head, query, key), and 0 above the diagonal."""
    cell = lambda h, i, j: float(weight(h, i, j)) if j <= i else 0.0  # noqa: E731
    rows = range(tokens)
    return torch.tensor([[[cell(h, i, j) for j in rows] for i in rows] for h in range(4)])


def attention(each, layer, q, k, hidden, at=None):
    identity = torch.eye(q.shape[2]).expand(1, 4, -1, -1)
    return each.attend(layer, q, k, identity, hidden, at or positions(q.shape[2]))[0]


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def test_sinusoids_match_the_worked_values_and_tokens_are_scaled():
    waves = scheme("sinusoidal", width=8).embed(torch.zeros(1, 3, 8), positions(3))[0, 2]
    assert_close(waves[:4], torch.tensor([0.909, -0.416, 0.199, 0.980]), atol=1e-3, rtol=0)
    assert_close(waves[4::2], torch.tensor([0.02, 0.002]).sin())
    ones = scheme("sinusoidal", width=8).embed(torch.ones(1, 3, 8), positions(3))[0, 2]
    assert_close(ones - waves, torch.full((8,), 8**0.5))


def test_learned_adds_the_row_of_each_id_and_never_wraps():
    learned = scheme("learned", size=10)
    assert_close(learned.embed(torch.zeros(1, 2, 32), positions([7, 3]))[0], learned.table[[7, 3]])
    with pytest.raises(IndexError):
        learned.embed(torch.zeros(1, 1, 32), positions([10]))


def test_rope_matches_the_worked_cosines_and_sines():
    expected = [-0.416147, 0.980067, 0.9998, 0.999998, 0.909297, 0.198669, 0.019999, 0.002]
    got = turned(scheme("rope", layout="half"), [1, 1, 1, 1, 0, 0, 0, 0], 2)
    assert_close(got, torch.tensor(expected), atol=1e-6, rtol=0)


def test_rope_matches_the_worked_rotation_at_twenty_degrees_a_step():
    rope, x = scheme("rope", layout="half"), range(1, 9)
    rope.extend("linear", 1 / math.radians(20))
    two, five = turned(rope, x, 2), turned(rope, x, 5)
    expected = [
        [-2.448, 1.577, 2.951, 3.994, 4.473, 6.125, 7.021, 8.003],
        [-5.098, 0.928, 2.877, 3.986, 0.117, 6.256, 7.051, 8.007],
    ]
    assert_close(torch.stack([two, five]), torch.tensor(expected), atol=1e-3, rtol=0)
    assert float(two[::4] @ five[::4]) == pytest.approx(13, abs=1e-3)
    assert float(turned(rope, x, 3)[::4] @ five[::4]) == pytest.approx(19.92, abs=1e-2)


def test_the_two_layouts_agree_under_a_permutation():
    order, x = [0, 4, 1, 5, 2, 6, 3, 7], torch.arange(1.0, 9)
    half = turned(scheme("rope", layout="half"), x.tolist(), 7)
    assert_close(turned(scheme("rope"), x[order].tolist(), 7), half[order])


@pytest.mark.parametrize(
    "name", ["rope", "partial_rope", "proportional_rope", "t5", "alibi", "kerple"]
)
def test_shifting_every_id_changes_nothing(name):
    q, k, _, hidden = qkv()
    shifted = attention(scheme(name), 0, q, k, hidden, positions(list(range(40, 40 + T))))
    assert_close(shifted, attention(scheme(name), 0, q, k, hidden), atol=1e-5, rtol=0)


@pytest.mark.parametrize("layout", ["half", "interleaved"])
def test_partial_rope_passes_the_other_features_untouched(layout):
    got = turned(scheme("partial_rope", fraction=0.5, layout=layout), range(1, 9), 3)
    assert got[4:].tolist() == [5, 6, 7, 8]
    assert (got[:4] != torch.arange(1, 5)).all()


def test_rotated_features_round_down_to_pairs():
    counts = [scheme("partial_rope", head_size=d, fraction=0.1).rotated for d in (32, 64, 20)]
    assert counts == [2, 6, 2]
    with pytest.raises(NotApplicable, match="no pair"):
        scheme("partial_rope", head_size=16, fraction=0.1)
    with pytest.raises(NotApplicable, match="even"):
        scheme("rope", head_size=7)


def test_slowest_frequencies_at_a_quarter_of_64():
    slowest = [
        float(scheme(name, head_size=64).frequencies(torch.ones(1))[-1])
        for name in ("proportional_rope", "partial_rope")
    ]
    assert slowest == pytest.approx([0.133, 3.2e-4], rel=0.02)


@pytest.mark.parametrize("extension", ["ntk", "dynamic"])
def test_rescaling_the_base_is_refused_for_one_pair(extension):
    with pytest.raises(NotApplicable, match="one rotated pair"):
        scheme("partial_rope").extend(extension, 2)


def test_negative_id_differences_are_treated_as_documented():
    falling, hidden = positions([5, 2]), torch.randn(1, 2, 32)
    bias = lambda each, at=falling: each.bias(0, hidden, at)[0, :, 1]  # noqa: E731
    assert_close(bias(scheme("alibi")), bias(scheme("alibi"), positions([2, 5])))
    assert_close(*bias(scheme("t5")).unbind(1))
    assert not bias(scheme("inkling"))[:, 0].any()


@pytest.mark.parametrize("id_bound", [None, 4])
def test_fire_follows_its_formula(id_bound):
    fire, ids = scheme("fire", threshold=2), [0, 1, 2, 3, 1, 2, 3, 0, 2]
    at = positions(ids)
    object.__setattr__(at, "id_bound", id_bound)
    psi = lambda x: math.log(1 + abs(0.1 * x))  # noqa: E731

    def formula(h, i, j):
        return fire.mlps[1](torch.tensor([psi(ids[i] - ids[j]) / psi(max(ids[i], 2))]))[h]

    assert_close(fire.bias(1, qkv()[3], at)[0].tril(), by_loop(formula), atol=1e-4, rtol=0)


def test_kerple_follows_its_formula():
    kerple = scheme("kerple")
    p, a = kerple.log_p[2].exp().flatten(), kerple.log_a[2].exp().flatten()
    expected = by_loop(lambda h, i, j: -p[h] * math.log(1 + a[h] * (i - j)))
    assert_close(kerple.bias(2, qkv()[3], positions(T))[0].tril(), expected)


def test_bam_follows_its_formula_and_starts_as_nope():
    (q, k, _, hidden), bam = qkv(), scheme("bam")
    assert_close(attention(bam, 2, q, k, hidden), attention(scheme("nope"), 2, q, k, hidden))
    a, b = [-1, 0, 0.5, -2], [1, 0.5, -0.3, 2]
    bam.a[2, :, 0, 0], bam.b[2, :, 0, 0] = torch.tensor(a), torch.tensor(b)
    expected = by_loop(lambda h, i, j: -math.exp(a[h]) * (abs(i - j) + 1e-5) ** b[h])
    assert_close(bam.bias(2, hidden, positions(T))[0].tril(), expected)


def test_scale_invariant_follows_its_formula_on_proportional_rope():
    q, k, _, hidden = qkv()
    turned_q, turned_k = scheme("proportional_rope").rotate(0, q, k, positions(T))
    z = (turned_q @ turned_k.mT / 8**0.5)[0]

    def logit(h, i, j):
        u = math.log(1 + (i - j) / 10)
        return z[h, i, j] * math.sqrt(1 + 2 * u) - 2 * u

    expected = by_loop(lambda h, i, j: math.exp(logit(h, i, j)))
    found = attention(scheme("scale_invariant"), 0, q, k, hidden)
    assert_close(found, expected / expected.sum(-1, keepdim=True))


def test_logit_scaling_goes_around_proportional_rope():
    (q, k, _, hidden), inner = qkv(), {"name": "proportional_rope", "fraction": 0.75}
    scaling, plain = (
        scheme("logit_scaling", inner=inner),
        scheme("proportional_rope", fraction=0.75),
    )
    factor = scaling.s[0] * torch.arange(1, T + 1).log()[:, None]
    assert_close(attention(scaling, 0, q, k, hidden), attention(plain, 0, q * factor, k, hidden))


def test_hard_alibi_windows_its_first_heads_by_token_order():
    q, k, _, hidden = qkv()
    seen = (
        attention(scheme("hard_alibi", windowed_heads=3), 0, q, k, hidden, positions([0] * T)) > 0
    )
    assert_close(seen.float(), by_loop(lambda h, i, j: h == 3 or i - j <= h))


def test_the_windowed_bias_is_signed_and_masks_by_id():
    windowed, ids = scheme("windowed_bias"), [0, 1, 2, 3, 4, 0, 1, 2, 3]

    def formula(h, i, j):
        delta = ids[i] - ids[j]
        return windowed.table[1, h, delta + 2] * 8**0.5 if abs(delta) <= 2 else -math.inf

    assert_close(windowed.bias(1, qkv()[3], positions(ids))[0].tril(), by_loop(formula))


@pytest.mark.parametrize("tokens", [T, 66])
def test_stick_breaking_follows_its_formula(tokens):
    q, k, _, hidden = qkv(tokens)
    beta = (q @ k.mT / 8**0.5).sigmoid()[0].tolist()

    def formula(h, i, j):
        return beta[h][i][j] * math.prod(1 - b for b in beta[h][i][j + 1 : i]) if j < i else 0

    assert_close(attention(scheme("stick_breaking"), 0, q, k, hidden), by_loop(formula, tokens))


def test_logit_scaling_multiplies_by_the_log_of_the_visible_keys():
    (q, k, _, hidden), scaling = qkv(), scheme("logit_scaling")
    scaling.s.uniform_(0.2, 1)
    z = (q @ k.mT / 8**0.5)[0]

    def formula(h, i, j):
        return (z[h, i, : i + 1] * scaling.s[1, h, 0] * math.log(i + 1)).softmax(0)[j]

    assert_close(attention(scaling, 1, q, k, hidden), by_loop(formula))


def test_a_mix_gives_each_layer_its_scheme_and_window():
    q, k, _, hidden = qkv()
    mix = scheme("mix", inner=["alibi", {"name": "rope", "base": 50}], windows=[3, None])
    local = attention(scheme("alibi"), 0, q, k, hidden) * by_loop(lambda h, i, j: i - j < 3)
    assert_close(attention(mix, 2, q, k, hidden), local / local.sum(-1, keepdim=True))
    assert_close(
        attention(mix, 3, q, k, hidden), attention(scheme("rope", base=50), 0, q, k, hidden)
    )


def test_a_mix_hands_on_embeddings_limits_and_extensions():
    mix = scheme("mix", inner=[{"name": "learned", "size": 40}, "rope"])
    assert_close(mix.embed(torch.zeros(1, 3, 32), positions(3))[0], mix.parts[0].table[:3])
    mix.extend("yarn", 2)
    assert (mix.id_limit, mix.parts[1].extension) == (40, "yarn")
    with pytest.raises(NotApplicable):
        scheme("mix", inner=["alibi", "nope"]).extend("yarn", 2)


def test_inkling_slides_a_window_except_in_every_sixth_layer():
    q, k, _, hidden = qkv()
    inkling = scheme("inkling", layers=12, window=3)
    seen = [int((attention(inkling, layer, q, k, hidden)[0, -1] > 0).sum()) for layer in range(12)]
    assert seen == [3, 3, 3, 3, 3, T] * 2


def test_nope_attends_uniformly_to_equal_keys():
    zeros = torch.zeros(1, 4, 4, 8)
    on_start = attention(scheme("nope"), 0, zeros, zeros, torch.zeros(1, 4, 32))[0, :, 0]
    assert on_start.tolist() == pytest.approx([1, 1 / 2, 1 / 3, 1 / 4])


def test_the_parallel_mlstm_equals_its_recurrence():
    q, k, v, _ = qkv()
    write, forget = torch.randn(2, 1, 4, T)
    memory, normaliser, outputs = torch.zeros(4, 8, 8), torch.zeros(4, 8), []
    for t in range(T):
        f, i = forget[0, :, t, None].sigmoid(), write[0, :, t, None].exp()
        key = i * k[0, :, t] / 8**0.5
        memory = f[..., None] * memory + v[0, :, t, :, None] * key[:, None]
        normaliser = f * normaliser + key
        size = (normaliser * q[0, :, t]).sum(-1, keepdim=True).abs().clamp(min=1)
        outputs.append((memory @ q[0, :, t, :, None])[..., 0] / size)
    parallel = mlstm(q, k, v, write, forget, positions(T))[0]
    assert_close(parallel, torch.stack(outputs, dim=1), atol=1e-4, rtol=1e-4)
