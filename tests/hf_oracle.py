"""What the layers of a tiny `transformers` model compute, seen from outside.

Every attention layer is given the same hidden states twice: as one sequence, and as one token a
row. The second pass shows its queries and keys at position 0, where nothing has turned them. Its
last row is the first token again, at a far position.
"""

import re
from importlib import import_module
from typing import NamedTuple

import torch
import transformers
from torch import nn
from torch.overrides import TorchFunctionMode

TOKENS, HEADS, SIZE, LAYERS = 13, 2, 24, 6
WIDTH = HEADS * SIZE
FAR = 2**20
MIXES_TOKENS = re.compile(r".*(Attention|MLA|Mixer|MambaLayer|DeltaNet)")
PRODUCTS = ("matmul", "__matmul__", "bmm", "baddbmm")
UNSCALED = ("gpt_neo", "opt")  # these do not scale the product of their queries and keys
SMALL = {
    0: "num_kv_shared_layers",
    1: """num_experts_per_tok n_group topk_group n_shared_experts num_shared_experts bos_token_id
        eos_token_id pad_token_id moe_topk moe_k top_k_experts
        mamba_n_groups n_groups mamba_expand""",
    8: """intermediate_size intermediate_size_mlp moe_intermediate_size ffn_dim ffn_hidden_size
        shared_expert_intermediate_size shared_intermediate_size dense_intermediate_size
        expert_ffn_hidden_size kv_lora_rank q_lora_rank qk_rope_head_dim rotary_dim linear_head_dim
        linear_key_head_dim linear_value_head_dim hidden_size_per_layer_input laurel_rank
        prefix_dense_intermediate_size moe_shared_expert_intermediate_size mamba_chunk_size
        chunk_size mamba_d_state ssm_state_size mamba_head_dim share_expert_dim""",
    20: "vocab_size vocab_size_per_layer_input",
    64: "max_position_embeddings",
    HEADS: """num_attention_heads num_key_value_heads mamba_n_heads mamba_num_heads linear_num_heads
        linear_num_key_heads linear_num_value_heads num_local_experts num_experts n_routed_experts
        moe_num_experts zero_expert_num""",
    SIZE: "head_dim v_head_dim query_pre_attn_scalar kv_channels mamba_d_head",
    SIZE - 8: "qk_nope_head_dim",
    WIDTH: "hidden_size word_embed_proj_dim",
    LAYERS: "num_hidden_layers",
    None: "attn_logit_softcapping",
}


class Attended(NamedTuple):
    q: torch.Tensor  # (1, H, T, D) before any rotation, and for logits that are divided by √D
    k: torch.Tensor
    weights: torch.Tensor  # (1, H, T, T)
    sinks: torch.Tensor | None
    scales_far_queries: bool


def small_config(family, **settings):
    usual = transformers.AutoConfig.for_model(family)
    keys = {*usual.to_dict(), *usual.attribute_map}
    values = {key: size for size, names in SMALL.items() for key in names.split() if key in keys}
    if "qk_rope_head_dim" in keys:  # there `head_dim` is the rotated part
        values["head_dim"] = 8
    values = {usual.attribute_map.get(key, key): size for key, size in (values | settings).items()}
    return transformers.AutoConfig.for_model(family, **values)


class Products(TorchFunctionMode):
    """Keeps the two factors of each batched matrix product."""

    def __init__(self):
        self.seen, self.latest = [], None

    def __torch_function__(self, function, types, arguments=(), named=None):
        result = function(*arguments, **(named or {}))
        factors = [x for x in (*arguments, *(named or {}).values()) if torch.is_tensor(x)][-2:]
        if function.__name__ in PRODUCTS and factors[-1].ndim > 2:
            self.seen.append(factors)
            self.latest = result
        scales_rows = len(factors) == 2 and factors[1].shape[-1:] == (1,)
        if function.__name__ == "mul" and scales_rows and factors[0] is self.latest:
            self.seen[-1][0] = self.seen[-1][0] * factors[1]  # as Granite applies its sinks
        return result


def _decoder(config):
    """The automatic classes lack it for some models that also read images."""
    config._attn_implementation, config._experts_implementation = "eager", "eager"
    if type(config) in transformers.MODEL_MAPPING:
        return transformers.AutoModel.from_config(config)
    code = import_module(type(config).__module__.replace("configuration_", "modeling_"))
    name = type(config).__name__.replace("Config", "Model")
    return getattr(code, name.replace("Text", "ThinkerText") if "Omni" in name else name)(config)


def _mixers(module):
    if MIXES_TOKENS.fullmatch(type(module).__name__):
        return [module]
    return [mixer for child in module.children() for mixer in _mixers(child)]


def _calls(model, hidden, **given):
    """Each call of a mixer: the module, the input that `hidden` replaced, and its products."""
    calls, spy = [], Products()

    def enter(module, arguments, named):
        spy.seen = []
        calls.append([module, arguments[0] if arguments else named["hidden_states"]])
        if arguments:
            return (hidden, *arguments[1:]), named
        return arguments, named | {"hidden_states": hidden}

    def leave(*_):
        calls[-1].append(list(spy.seen))

    hooks = [each.register_forward_pre_hook(enter, with_kwargs=True) for each in _mixers(model)]
    hooks += [each.register_forward_hook(leave) for each in _mixers(model)]
    with spy:
        model(input_ids=torch.full(hidden.shape[:2], 5), use_cache=False, **given)
    for hook in hooks:
        hook.remove()
    return calls


def _attended(module, in_sequence, alone, is_scaled):
    """The last two products of attention are q·k and weights·v."""
    q, k = (x.reshape(TOKENS + 1, HEADS, -1).transpose(0, 1)[None] for x in alone[-2])
    is_scaled_far = not torch.allclose(q[:, :, -1].norm(), q[:, :, 0].norm(), rtol=1e-3)
    q, k = q[:, :, :-1], k[:, :, :-1]
    size = q.shape[-1]
    scale = getattr(module, "scaling", size**-0.5) if is_scaled else 1
    weights = in_sequence[-1][0].reshape(1, HEADS, TOKENS, TOKENS)
    return Attended(
        q * scale * size**0.5, k, weights, getattr(module, "sinks", None), is_scaled_far
    )


@torch.no_grad()
def observe(config):
    """Whether a trained table of positions is added to the input, and what each layer does.

    A recurrent layer is given by the name of its class.
    """
    torch.manual_seed(0)
    model = _decoder(config).eval()
    for mixer in _mixers(model):
        for name, weight in mixer.named_parameters():
            if "norm" not in name:
                weight.normal_(0, WIDTH**-0.5 if weight.ndim > 1 else 0.5)
    hidden = torch.randn(1, TOKENS, WIDTH)
    in_sequence = _calls(model, hidden)
    ids = torch.tensor([[0]] * TOKENS + [[FAR]])
    given = {"position_ids": ids} if getattr(config, "rope_parameters", None) else {}
    alone = _calls(model, hidden[0, [*range(TOKENS), 0], None], **given)

    layers = []
    for (module, _, products), (_, _, first_products) in zip(in_sequence, alone, strict=True):
        if hasattr(module, "conv1d"):
            layers.append(type(module).__name__)
        else:
            is_scaled = config.model_type not in UNSCALED
            layers.append(_attended(module, products, first_products, is_scaled))
    first_input = in_sequence[0][1][0]
    varies = not torch.allclose(first_input[0], first_input[-1], atol=1e-5)
    tables = [each for each in model.modules() if isinstance(each, nn.Embedding)]
    assert not varies or sum(table.weight.requires_grad for table in tables) == 2
    return varies, layers
