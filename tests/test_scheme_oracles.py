"""Schemes against the independent implementations in transformers and x-transformers."""

from importlib import import_module

import pytest
import torch
from kit import positions, scheme
from torch.testing import assert_close

from posbench.model.recurrent import mlstm

T = 40


def hf(model):
    """Imported late, so that only the process that runs these tests pays for it."""
    return import_module(f"transformers.models.{model}.modeling_{model}")


def xt():
    return import_module("x_transformers.x_transformers")


@pytest.fixture
def q():
    torch.manual_seed(2)
    with torch.no_grad():
        yield torch.randn(1, 4, T, 16)


@pytest.fixture
def hidden(q):
    return torch.randn(1, T, 32)


def rotated(rope, q):
    return rope.rotate(0, q, q, positions(q.shape[2]))[0]


def neox_rotated(q, trained=T, **parameters):
    neox = hf("gpt_neox")
    config = neox.GPTNeoXConfig(
        hidden_size=64,
        num_attention_heads=4,
        max_position_embeddings=trained,
        rope_parameters={"rope_type": "default", "rope_theta": 1e4} | parameters,
    )
    cos, sin = neox.GPTNeoXRotaryEmbedding(config)(q, torch.arange(q.shape[2])[None])
    return neox.apply_rotary_pos_emb(q, q, cos, sin)[0]


@pytest.mark.parametrize("fraction", [0.25, 0.5, 1.0])
def test_partial_rope_matches_gpt_neox(q, fraction):
    ours = scheme("partial_rope", head_size=16, fraction=fraction, layout="half")
    assert_close(rotated(ours, q), neox_rotated(q, partial_rotary_factor=fraction))


def test_proportional_rope_matches_transformers(q):
    ours = scheme("proportional_rope", head_size=16, fraction=0.5, layout="half")
    theirs = neox_rotated(q, rope_type="proportional", partial_rotary_factor=0.5)
    assert_close(rotated(ours, q), theirs)


@pytest.mark.parametrize("fraction", [0.5, 1.0])
@pytest.mark.parametrize("extension", ["linear", "dynamic", "yarn"])
@pytest.mark.parametrize("trained", [10, 400])
def test_extensions_match_transformers(q, extension, trained, fraction):
    ours = scheme(
        "partial_rope", head_size=16, fraction=fraction, layout="half", train_tokens=trained
    )
    ours.extend(extension, 4)
    parameters = {"rope_type": extension, "factor": 4.0, "partial_rotary_factor": fraction}
    if extension == "yarn":
        parameters["original_max_position_embeddings"] = trained
    theirs = neox_rotated(q, trained * (4 if extension == "yarn" else 1), **parameters)
    assert_close(rotated(ours, q), theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("scale", [1, 4])
def test_interleaved_rope_and_ntk_match_x_transformers(q, scale):
    ours = scheme("rope", head_size=16)
    if scale > 1:
        ours.extend("ntk", scale)
    angles, _ = xt().RotaryEmbedding(16, base_rescale_factor=scale).forward_from_seq_len(T)
    assert_close(rotated(ours, q), xt().apply_rotary_pos_emb(q, angles), atol=1e-4, rtol=0)


def test_rope_nope_skips_the_layers_that_smollm3_does(q):
    ours, at = scheme("rope_nope", head_size=16, layers=8), positions(T)
    uses_rope = [int(not ours.rotate(layer, q, q, at)[0].equal(q)) for layer in range(8)]
    assert uses_rope == hf("smollm3").SmolLM3Config(num_hidden_layers=8).no_rope_layers


def test_sinusoids_match_x_transformers():
    theirs = xt().ScaledSinusoidalEmbedding(32)
    halves = (theirs(torch.zeros(1, T)) / theirs.scale).detach().chunk(2, dim=-1)
    ours = scheme("sinusoidal").embed(torch.zeros(1, T, 32), positions(T))[0]
    assert_close(ours, torch.stack(halves, dim=-1).flatten(1))


@pytest.mark.parametrize(("buckets", "farthest"), [(32, 128), (16, 16), (9, 50)])
def test_t5_matches_transformers(hidden, buckets, farthest):
    ours, index = scheme("t5", buckets=buckets, max_distance=farthest, gain=1), torch.arange(200)
    bucket = hf("t5").T5Attention._relative_position_bucket(
        index - index[:, None], bidirectional=False, num_buckets=buckets, max_distance=farthest
    )
    assert_close(ours.bias(3, hidden, positions(200))[0], ours.table[:, bucket])


@pytest.mark.parametrize("heads", [1, 3, 4, 6, 8, 12])
def test_alibi_matches_both_libraries(hidden, heads):
    at = positions(T)
    ours = scheme("alibi", heads=heads).bias(0, hidden, at)[0]
    assert_close(ours.tril(), xt().AlibiPositionalBias(heads)(T, T).tril())
    bloom = hf("bloom").build_alibi_tensor(torch.ones(1, T), heads, torch.float32)
    assert_close((ours + at.mask).softmax(-1), (bloom + at.mask).softmax(-1))


def test_inkling_matches_transformers(hidden):
    ours, theirs = scheme("inkling", extent=12), hf("inkling").InklingRelativeLogits(16, 12)
    theirs.proj.copy_(ours.banks[3])
    states, index = ours.mixers[3](hidden).view(1, T, 4, 16), torch.arange(T)
    assert_close(ours.bias(3, hidden, positions(T)).tril(), theirs(states, index, index))


def test_forget_gates_match_x_transformers(hidden):
    ours, theirs = scheme("forget_gate", initial_bias=1), xt().DataDependentAlibi(32, 4)
    theirs.to_forget_gates[0].load_state_dict(ours.gates[1].state_dict())
    assert_close(ours.bias(1, hidden, positions(T)), theirs(hidden))


def test_cope_matches_x_transformers(q, hidden):
    ours, theirs = scheme("cope", head_size=16, max_position=7), xt().CoPE(16, 4, max_pos=8)
    theirs.pos_emb.copy_(ours.table.normal_(std=0.3)[1].T)
    (k, v), at = torch.randn(2, *q.shape), positions(T)
    logits = q @ k.mT / 4 + at.mask
    expected = (logits + theirs(q, logits)).softmax(-1) @ v
    assert_close(ours.attend(1, q, k, v, hidden, at), expected, atol=1e-4, rtol=0)


def test_the_recurrent_layer_matches_transformers_xlstm(q):
    (k, v), (write, forget) = torch.randn(2, *q.shape), torch.randn(2, 1, 4, T)
    theirs = hf("xlstm").mlstm_recurrent_sequence_native(q, k, v, write, forget)
    assert_close(mlstm(q, k, v, write, forget, positions(T).mask), theirs, atol=1e-3, rtol=1e-3)
