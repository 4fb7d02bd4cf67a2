"""posbench.Attention, and a loaded model's logits."""

import pytest
import torch
from kit import ALL_SCHEMES, DEPTHS, assembled, plug_in

from posbench import Attention, load_model, load_results
from posbench.errors import BadInput
from posbench.schemes.base import Positions
from posbench.training.packing import perturbed

IN_ATTENTION = sorted({*ALL_SCHEMES} - {"learned", "sinusoidal", "hf"})


def inputs(tokens=40):
    return torch.randn(2, tokens, 32, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", IN_ATTENTION)
def test_it_gives_the_decoders_numbers_also_under_autocast_and_on_another_device(name):
    layers = DEPTHS.get(name, 2)
    shape = ["model.width=32", "model.heads=4", f"model.layers={layers}"]
    model, x = perturbed(assembled(f"scheme={name}", *shape).model), inputs()
    scheme, positions = model.scheme, Positions.of(torch.arange(40).expand(2, 40))
    for index in (0, layers - 1):
        block, tokens = model.blocks[index], scheme.setup.train_tokens
        layer = Attention(name, 32, 4, train_tokens=tokens, layer=index, layers=layers)
        for part, theirs in {"qkv": block.qkv, "out": block.out, "scheme": scheme}.items():
            layer.get_submodule(part).load_state_dict(theirs.state_dict())
        expected = block.out(block.mix(x, block.qkv(x), scheme, positions))
        torch.testing.assert_close(layer(x), expected)
    with torch.autocast("cpu", torch.bfloat16):
        rounded = layer(x)
    rounded.sum().backward()
    assert rounded.dtype == torch.bfloat16 and layer.qkv.weight.grad.isfinite().all()
    assert (rounded - expected).norm() < 0.1 * expected.norm()
    assert layer.bfloat16()(x.bfloat16()).dtype == torch.bfloat16
    assert layer.to("meta", torch.float32)(x.to("meta")).shape == x.shape


def test_it_takes_options_and_plug_ins_and_is_causal_on_long_rows(tmp_path):
    assert Attention("Partial_RoPE", 32, 2, fraction=0.5).scheme.rotated == 8
    plug_in(tmp_path, "def bias(self, layer, hidden, positions): return -0.5 * positions.delta")
    for layer in (Attention("mine", 32, 4, config_dir=tmp_path), Attention("path", 32, 4)):
        x = inputs(600)
        torch.testing.assert_close(layer(x)[:, :50], layer(x[:, :50]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("sinusoidal", {}, "acts outside attention"),
        ("mix", {"inner": ["rope", "learned"], "layers": 2}, "acts outside attention"),
        ("mine", {}, "acts outside attention"),
        ("llama4", {}, "Raise layers to 4"),
        ("rope", {"layer": 1}, "below layers"),
        ("rope", {"bass": 5}, "Did you mean 'scheme.base'"),
        ("rope", {"heads": 5}, "does not divide"),
        ("rope", {"width": 0}, "width=0"),
    ],
)
def test_it_refuses_what_it_cannot_be(tmp_path, name, options, said):
    plug_in(tmp_path, "def at_site(self, site, layer, x, positions): return 2 * x")
    with pytest.raises(BadInput, match=said):
        Attention(name, config_dir=tmp_path, **{"width": 32, "heads": 4} | options)


def test_it_says_that_it_has_no_cache():
    layer = Attention("rope", 32, 4)
    assert "no key-value cache" in repr(layer)
    with pytest.raises(BadInput, match="no key-value cache"):
        layer(inputs(), use_cache=True)


def test_logits_have_a_row_a_token_and_end_in_the_answers_first(sweep):
    model = load_model(sweep, load_results(sweep)["run"][0])
    logits = model.logits("c a b")
    assert logits.shape == (5, len(model.task.names)) and not logits.requires_grad
    assert model.task.names[logits[-1].argmax()] == model.complete("c a b").split()[0]
    torch.testing.assert_close(model.logits("c a d")[:3], logits[:3])
