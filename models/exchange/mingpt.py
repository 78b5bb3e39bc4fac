"""The minGPT layout of Li et al.'s Othello-GPT (likenneth/othello_world)."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F

from models.config import LI_FORM, ModelConfig
from models.exchange import common
from models.exchange.common import Found, State
from othello.data.vocabulary import LI_TO_TOKEN
from othello.engine.notation import CONTEXT
from othello.support.errors import require

NAME = "mingpt"
TITLE = "minGPT"
_THEIR_NAMES = {
    "embed.weight": "tok_emb.weight",
    "pos_embed.weight": "pos_emb",
    "attn.out.weight": "attn.proj.weight",
    "attn.out.bias": "attn.proj.bias",
    "mlp.up.weight": "mlp.0.weight",
    "mlp.up.bias": "mlp.0.bias",
    "mlp.out.weight": "mlp.2.weight",
    "mlp.out.bias": "mlp.2.bias",
    "ln_final.weight": "ln_f.weight",
    "ln_final.bias": "ln_f.bias",
}
"""minGPT's name for each of our tensors, where the two differ."""
_OUR_NAMES = common.inverse(_THEIR_NAMES)
_ALLOWED_SETTINGS = {"act_fn": ("gelu",), "normalization_type": ("layer", "LN", "LNPre")}


def recognises(state: State) -> bool:
    """Whether a state dict has this layout."""
    return any(key in ("tok_emb.weight", "pos_emb") or ".attn.query." in key for key in state)


def read(state: State, settings: Mapping[str, Any], n_heads: int | None) -> Found:
    """Convert a state dict and its config to our layout. `n_heads` is the --n_heads flag."""
    n_tokens, d_model = common.shape_of(state, "tok_emb.weight", 2)
    n_layers = common.count_blocks(state)
    common.require_settings(settings, _ALLOWED_SETTINGS, d_model=d_model, n_layers=n_layers)
    stated_heads = common.stated(settings, "n_heads")
    config = ModelConfig(
        **LI_FORM,
        d_model=d_model,
        n_layers=n_layers,
        n_heads=common.choose_heads(stated_heads, n_heads),
    )

    common.shape_of(state, "pos_emb", 3)  # raises unless it has the three axes of (1, T, D)
    positions = state["pos_emb"][:, : common.MAX_POSITIONS]
    state = state | {"pos_emb": positions}
    common.require_layout(
        state, config, n_tokens, lambda template: to_foreign(template, config), positions.shape[1]
    )

    ours = {common.rename(key, _OUR_NAMES): value for key, value in state.items()}
    ours["pos_embed.weight"] = positions[0]
    return Found(config, ours, states_heads=stated_heads is not None)


def write_config(
    config: ModelConfig, n_tokens: int = len(LI_TO_TOKEN), n_positions: int = CONTEXT
) -> dict[str, Any]:
    """The keyword arguments of minGPT's `GPTConfig`."""
    return {
        "vocab_size": n_tokens,
        "block_size": n_positions,
        "n_layer": config.n_layers,
        "n_head": config.n_heads,
        "n_embd": config.d_model,
        "embd_pdrop": config.dropout,
        "resid_pdrop": config.dropout,
        "attn_pdrop": config.dropout,
        "activation": "gelu",
        "norm": "layer",
    }


def to_foreign(state: State, config: ModelConfig) -> State:
    """Convert our state dict to minGPT's layout."""
    _require_expressible(config)
    state = common.with_zero_biases(state)

    # A folded LayerNorm has no weights, and minGPT's always has.
    norms = ["ln_final"]
    for index in range(config.n_layers):
        norms += [f"blocks.{index}.ln1", f"blocks.{index}.ln2"]
    for norm in norms:
        state.setdefault(f"{norm}.weight", torch.ones(config.d_model))
        state.setdefault(f"{norm}.bias", torch.zeros(config.d_model))

    if "head.bias" in state:
        head_bias = state.pop("head.bias")
        shift = _input_shift_for(state["head.weight"], head_bias)
        state["ln_final.bias"] = state["ln_final.bias"] + shift
    n_positions = len(state["pos_embed.weight"])
    state["pos_embed.weight"] = state["pos_embed.weight"][None]
    for index in range(config.n_layers):
        state[f"blocks.{index}.attn.mask"] = torch.ones(1, 1, n_positions, n_positions).tril()
    return {common.rename(key, _THEIR_NAMES): value for key, value in state.items()}


def _require_expressible(config: ModelConfig) -> None:
    """Refuse a model that minGPT cannot compute, and name the training flags that it lacks."""
    needed_flags = []
    if config.norm == "rms":
        needed_flags.append("--norm layer")
    if config.activation != "gelu":
        needed_flags.append("--activation gelu")
    if config.d_attention != config.d_model:
        needed_flags.append("--d_head 0")
    if config.d_mlp != 4 * config.d_model:
        needed_flags.append("--mlp_ratio 4")
    require(
        not needed_flags,
        "minGPT cannot express this model: it needs one trained with "
        f"{' '.join(needed_flags)}. Export it with --format transformer_lens.",
    )


def _input_shift_for(head: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """The shift (D,) of the head's input that has the effect of `bias`, which minGPT's head lacks.

    It solves `head @ shift + constant = bias`. A constant added to all the logits changes no
    probability.
    """
    head_and_constant = F.pad(head, (0, 1), value=1.0).double()
    solution = torch.linalg.pinv(head_and_constant, rtol=1e-5) @ bias.double()
    shift = solution[:-1].float()
    error = head @ shift - bias
    require(
        (error - error.mean()).abs().max() < 1e-5,
        "minGPT cannot express this model: its head has a bias, which cannot be moved into the "
        "last LayerNorm. Export it with --format transformer_lens.",
    )
    return shift
