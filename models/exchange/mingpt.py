"""The minGPT layout of Li et al.'s Othello-GPT (likenneth/othello_world)."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F

from models.config import LI_FORM, ModelConfig
from models.exchange import common
from models.exchange.common import Found, State
from othello.engine.notation import CONTEXT
from othello.support.errors import require

NAME = "mingpt"
TITLE = "minGPT"
_NAMES = {"embed.weight": "tok_emb.weight", "pos_embed.weight": "pos_emb"} | {
    f"{ours}.{kind}": f"{theirs}.{kind}"
    for ours, theirs in [
        ("attn.out", "attn.proj"),
        ("mlp.up", "mlp.0"),
        ("mlp.out", "mlp.2"),
        ("ln_final", "ln_f"),
    ]
    for kind in ("weight", "bias")
}


def recognises(state: State) -> bool:
    return any(key in ("tok_emb.weight", "pos_emb") or ".attn.query." in key for key in state)


def read(state: State, settings: Mapping[str, Any], n_heads: int | None) -> Found:
    tokens, d_model = common.shape_of(state, "tok_emb.weight", 2)
    sizes: dict[str, Any] = {"d_model": d_model, "n_layers": common.count_blocks(state)}
    form = {"act_fn": ("gelu",), "normalization_type": ("layer", "LN", "LNPre")}
    common.require_settings(settings, form, **sizes)
    heads = common.stated(settings, "n_heads")
    config = ModelConfig(**LI_FORM | sizes, n_heads=common.choose_heads(heads, n_heads))
    common.shape_of(state, "pos_emb", 3)
    state = state | {"pos_emb": state["pos_emb"][:, :CONTEXT]}
    common.require_layout(state, config, tokens, lambda own: to_foreign(own, config))
    ours = {common.rename(key, common.inverse(_NAMES)): value for key, value in state.items()}
    return Found(config, ours | {"pos_embed.weight": state["pos_emb"][0]}, heads is not None)


def write_config(config: ModelConfig) -> dict[str, Any]:
    """The keywords of minGPT's `GPTConfig`."""
    sizes = {"n_layer": config.n_layers, "n_head": config.n_heads, "n_embd": config.d_model}
    dropouts = dict.fromkeys(("embd_pdrop", "resid_pdrop", "attn_pdrop"), config.dropout)
    return {
        "vocab_size": 61,
        "block_size": CONTEXT,
        **sizes,
        **dropouts,
        "activation": "gelu",
        "norm": "layer",
    }


def to_foreign(state: State, config: ModelConfig) -> State:
    lacks = {
        "--norm layer": config.norm == "rms",
        "--activation gelu": config.activation != "gelu",
        "--d_head 0": config.d_attention != config.d_model,
        "--mlp_ratio 4": config.d_mlp != 4 * config.d_model,
    }
    require(
        not any(lacks.values()),
        "minGPT cannot express this model: it needs one trained with "
        f"{' '.join(flag for flag, is_lacking in lacks.items() if is_lacking)}. "
        "Export it with --format transformer_lens.",
    )
    state = common.with_zero_biases(state)
    for norm in [
        "ln_final",
        *(f"blocks.{i}.ln{n}" for i in range(config.n_layers) for n in (1, 2)),
    ]:
        state.setdefault(f"{norm}.weight", torch.ones(config.d_model))
        state.setdefault(f"{norm}.bias", torch.zeros(config.d_model))
    if "head.bias" in state:
        state["ln_final.bias"] = state["ln_final.bias"] + _shift_for(
            state["head.weight"], state.pop("head.bias")
        )
    state["pos_embed.weight"] = state["pos_embed.weight"][None]
    for i in range(config.n_layers):
        state[f"blocks.{i}.attn.mask"] = torch.ones(1, 1, CONTEXT, CONTEXT).tril()
    return {common.rename(key, _NAMES): value for key, value in state.items()}


def _shift_for(head: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """minGPT's head has no bias. Find the shift of its input that adds the same to the logits,
    give or take a constant, which changes no probability."""
    system = F.pad(head, (0, 1), value=1.0).double()
    shift = (torch.linalg.pinv(system, rtol=1e-5) @ bias.double())[:-1].float()
    error = head @ shift - bias
    require(
        (error - error.mean()).abs().max() < 1e-5,
        "minGPT cannot express this model: its head has a bias, which cannot be moved into the "
        "last LayerNorm. Export it with --format transformer_lens.",
    )
    return shift
