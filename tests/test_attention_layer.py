"""posbench.Attention, and a loaded model's logits."""

import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch
from kit import ALL_SCHEMES, DEPTHS, ROOT, assembled, plug_in

from posbench import Attention, Cache, load_model, load_results
from posbench.errors import BadInput
from posbench.ops import blocks
from posbench.schemes.base import Positions
from posbench.training.packing import perturbed

IN_ATTENTION = sorted({*ALL_SCHEMES} - {"learned", "sinusoidal", "hf"})
DISTINCT = [name for name in IN_ATTENTION if not name.startswith("swan_")]  # those only reorder it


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
        ("rope", {"kv_heads": 3}, "kv_heads=3 does not divide"),
        ("rope", {"width": 0}, "width=0"),
    ],
)
def test_it_refuses_what_it_cannot_be(tmp_path, name, options, said):
    plug_in(tmp_path, "def at_site(self, site, layer, x, positions): return 2 * x")
    with pytest.raises(BadInput, match=said):
        Attention(name, config_dir=tmp_path, **{"width": 32, "heads": 4} | options)


def test_grouped_keys_and_qk_norm_are_the_decoders():
    shape = ["model.width=32", "model.heads=4", "model.kv_heads=2", "model.qk_norm=true"]
    model, x = perturbed(assembled("scheme=rope", *shape).model), inputs()
    block, layer = model.blocks[0], Attention("rope", 32, 4, kv_heads=2, qk_norm=True)
    layer.load_state_dict({name: block.get_parameter(name) for name in layer.state_dict()})
    mixed = block.mix(x, block.qkv(x), model.scheme, Positions.of(torch.arange(40).expand(2, 40)))
    torch.testing.assert_close(layer(x), block.out(mixed))


@pytest.mark.parametrize("name", DISTINCT)
def test_it_holds_only_weights_that_it_trains_and_trains_them_on_no_rows_too(name):
    layers = DEPTHS.get(name, 2)
    last, deeper = (Attention(name, 32, 4, layer=n - 1, layers=n) for n in (layers, 2 * layers))
    assert [w.shape for w in last.parameters()] == [w.shape for w in deeper.parameters()]
    for layer in (last, Attention(name, 32, 4, layers=layers)):
        assert all(weight.ndim for weight in layer.parameters())  # FSDP takes no scalar
        for x in (inputs()[:0], inputs()[:, :0]):
            y = layer(x)
            assert y.shape == x.shape
            assert not any(g.any() for g in torch.autograd.grad(y.sum(), list(layer.parameters())))


def test_a_plug_in_holds_its_own_layers_weights_and_the_shared_ones(tmp_path):
    body = """
        def __init__(self, setup):
            super().__init__(setup)
            self.gates = torch.nn.ModuleList(torch.nn.Linear(32, 1) for _ in range(setup.layers))
            self.slopes = torch.nn.Parameter(torch.ones(setup.layers, 4, 1, 1))
            self.shared = torch.nn.Parameter(torch.ones(4, 1, 1))
        def bias(self, layer, hidden, positions):
            gate = self.gates[layer](hidden).mT[:, None]
            return gate - self.slopes[layer] * self.shared * positions.delta
    """
    layer = Attention("mine", 32, 4, layer=2, layers=4, config_dir=plug_in(tmp_path, body))
    held = {"gates.2.weight", "gates.2.bias", "slopes.2", "shared"}
    assert set(layer.scheme.state_dict()) == held and layer(inputs()).isfinite().all()


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("name", DISTINCT)
def test_bfloat16_weights_and_defaults_leave_the_positions_exact(name):
    torch.manual_seed(0)
    with default_dtype(torch.bfloat16):
        layer = perturbed(Attention(name, 32, 4, layer=1, layers=DEPTHS.get(name, 2)))
    assert {weight.dtype for weight in layer.parameters()} == {torch.bfloat16}
    x = inputs(300)[:1].bfloat16()
    gradients = torch.autograd.grad(layer(x).sum(), list(layer.parameters()))
    assert all(gradient.isfinite().all() for gradient in gradients)
    with torch.no_grad():
        found = layer(x)
        with default_dtype(torch.bfloat16):
            assert torch.equal(layer(x), found)
            cached = layer(x, cache=Cache())
        exact = layer.float()(x.float())
    assert max((each - exact).norm() for each in (found, cached)) < 0.03 * exact.norm()


def test_a_cast_leaves_a_plug_ins_buffers_unrounded(tmp_path):
    body = """
        def __init__(self, setup):
            super().__init__(setup)
            self.register_buffer("rate", torch.tensor(0.1234567))
    """
    layer = Attention("mine", 32, 4, config_dir=plug_in(tmp_path, body))
    assert layer.bfloat16().scheme.rate == torch.tensor(0.1234567)


@pytest.mark.parametrize("name", ["swan", "t5", "deltanet"])
def test_it_compiles_whole(name, monkeypatch):
    monkeypatch.setattr(blocks, "CPU_SIZES", blocks.Sizes(8, 4, 100))
    monkeypatch.setattr(blocks, "GPU_SIZES", blocks.Sizes(8, 6, 100))
    layer, x = Attention(name, 32, 4, kv_heads=2, train_tokens=8, layer=1, layers=4), inputs(12)
    mask = torch.arange(12) >= torch.tensor([[0], [5]])
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(x, mask), layer(x, mask))
    if name == "t5":
        torch.testing.assert_close(compiled(x, cache=Cache()), layer(x))


# Put around the example, in each of its processes.
WITH_SETTINGS_WATCHED = """
import torch

def settings():
    switches = torch.backends.mkldnn.matmul.fp32_precision, torch.backends.cuda.matmul.allow_tf32
    keeps_denormals = bool(torch.tensor(1e-40) * 1)
    return torch.get_num_threads(), torch.get_default_dtype(), keeps_denormals, switches

before = settings()
{example}
assert settings() == before
"""


def test_the_worked_gpt_trains_under_torchrun_and_generates_and_changes_no_setting(tmp_path):
    page = (ROOT / "docs/python.md").read_text()
    [example] = re.findall(r"`gpt.py`\n```python\n(.*?)```", page, re.S)
    [arguments] = re.findall(r"^torchrun (.*)", page, re.M)
    (tmp_path / "gpt.py").write_text(WITH_SETTINGS_WATCHED.format(example=example))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--master-port={port}"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    printed = subprocess.check_output(
        [*torchrun, *shlex.split(arguments)], cwd=tmp_path, env=os.environ | loopback, timeout=300
    )
    assert printed.decode().endswith("3 1 4 " * 5)


def test_logits_have_a_row_a_token_and_end_in_the_answers_first(sweep):
    model = load_model(sweep, load_results(sweep)["run"][0])
    logits = model.logits("c a b")
    assert logits.shape == (5, len(model.task.names)) and not logits.requires_grad
    assert model.task.names[logits[-1].argmax()] == model.complete("c a b").split()[0]
    torch.testing.assert_close(model.logits("c a d")[:3], logits[:3])
