"""The same model in x-transformers and in transformers' GPT-NeoX, as a competent user writes it.

Both use full RoPE, LayerNorm, ReLU, fused attention, fused AdamW, padded batches and their own
cached generation. Their batches are made before the clock starts; posbench's are not.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from posbench.config.settings import RunSettings
from posbench.ops.attention import CPU_MATMUL
from posbench.training.optimizer import BETA1, rate
from posbench.training.sequences import Sequences

NAMES = ("x-transformers", "transformers")


@contextmanager
def default_matmul() -> Iterator[None]:
    """oneDNN, which posbench may choose, would slow the peers' fused attention."""
    ours, CPU_MATMUL.fp32_precision = CPU_MATMUL.fp32_precision, "ieee"
    yield
    CPU_MATMUL.fp32_precision = ours


def padded(sequences: Sequences) -> tuple[Tensor, Tensor]:
    whole = sequences.cut(int(sequences.sizes.max()))
    return torch.tensor(whole.tokens), torch.tensor(whole.targets)


def _x_transformers(run: RunSettings, vocabulary: int) -> Any:
    from x_transformers import Decoder, TransformerWrapper

    shape = run.model
    layers = Decoder(
        dim=shape.width,
        depth=shape.layers,
        heads=shape.heads,
        attn_dim_head=shape.head_width,
        attn_flash=True,
        rotary_pos_emb=True,
        rotary_emb_dim=shape.head_width,
        ff_custom_activation=torch.nn.ReLU(),
        ff_no_bias=True,
        verbose=False,
    )
    return TransformerWrapper(
        num_tokens=vocabulary, max_seq_len=256, attn_layers=layers, use_abs_pos_emb=False
    )


def _neox(run: RunSettings, vocabulary: int) -> Any:
    from transformers import GPTNeoXConfig, GPTNeoXForCausalLM

    shape = run.model
    config = GPTNeoXConfig(
        vocab_size=vocabulary,
        hidden_size=shape.width,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        intermediate_size=shape.mlp_ratio * shape.width,
        hidden_act="relu",
        rope_parameters={"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 1.0},
        use_parallel_residual=False,
        attention_bias=False,
        attn_implementation="sdpa",
        bos_token_id=None,
        eos_token_id=None,
    )
    return GPTNeoXForCausalLM(config)


class Peer:
    def __init__(self, name: str, run: RunSettings, vocabulary: int) -> None:
        torch.manual_seed(run.seed)
        self.is_neox, self.settings, self.step = name == "transformers", run.train, 0
        self.model = (_neox if self.is_neox else _x_transformers)(run, vocabulary)
        self.optimizer = torch.optim.AdamW(
            self.model.parameters(),
            betas=(BETA1, run.train.beta2),
            weight_decay=run.train.weight_decay,
            fused=True,
        )

    @default_matmul()
    def logits(self, tokens: Tensor) -> Tensor:
        """Padding is on the right, so the causal mask alone is enough."""
        return self.model(tokens, use_cache=False).logits if self.is_neox else self.model(tokens)

    @default_matmul()
    def advance(self, tokens: Tensor, targets: Tensor) -> None:
        self.optimizer.param_groups[0]["lr"] = rate(self.settings, self.step)
        F.cross_entropy(self.logits(tokens).flatten(0, 1), targets.flatten()).backward()
        torch.nn.utils.clip_grad_norm_(
            self.model.parameters(), self.settings.clip or torch.inf, foreach=True
        )
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.step += 1

    @default_matmul()
    @torch.inference_mode()
    def generate(self, prompts: Tensor, count: int) -> Tensor:
        self.model.eval()
        if self.is_neox:
            whole = self.model.generate(prompts, max_new_tokens=count, do_sample=False)
            return whole[:, prompts.shape[1] :]
        from x_transformers import AutoregressiveWrapper

        return AutoregressiveWrapper(self.model).generate(prompts, count, temperature=0)
