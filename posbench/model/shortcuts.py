"""The decoder's logits at the scored tokens, without the work that does not reach them."""

from torch import Tensor
from torch.nn import functional as F

from posbench.model.decoder import Block, Decoder
from posbench.schemes.base import Positions, Scheme


def projects_vocabulary(model: Decoder, tokens: Tensor) -> bool:
    """Without absolute positions, the first layer's projections depend on the token alone."""
    is_plain = type(model.scheme).embed is Scheme.embed and not model.dropout
    return is_plain and model.training and tokens.numel() > 2 * model.embedding.num_embeddings


def scored_logits(model: Decoder, tokens: Tensor, positions: Positions, scored: Tensor) -> Tensor:
    """(N, V), for the N tokens whose flat indices are in `scored`."""

    def at_scored(x: Tensor) -> Tensor:
        return x.flatten(0, 1).index_select(0, scored)

    scheme, blocks = model.scheme, [block for block in model.blocks if isinstance(block, Block)]
    if blocks[0].canon or scheme.acts_at_sites():  # then not only attention reads other tokens
        return at_scored(model(tokens, positions))
    positions = model.with_own_softmax(positions)
    x = model.embed(tokens, positions)
    for block in blocks:
        if block is blocks[0] and projects_vocabulary(model, tokens):
            # A clone, since torch's FLOP counter refuses a weight as a module's input.
            tables = block.project(model.embedding.weight.clone(), scheme, positions)
            hidden, qkv = (F.embedding(tokens, table) for table in tables)
        else:
            hidden, qkv = block.project(x, scheme, positions)
        mixed = block.mix(hidden, qkv, scheme, positions)
        if block is blocks[-1]:  # nothing reads its other outputs
            x, mixed = at_scored(x), at_scored(mixed)
        x = block.add(x, mixed, scheme, positions)
    return model.logits(x)
