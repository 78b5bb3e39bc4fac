"""The layout of TransformerLens's state dicts, with LayerNorm folded in or not.

Exports use the classic names (`blocks.0.attn.W_Q`), which every version can load. Imports also take
version 4's modern names (`blocks.0.attn.q.weight`).
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import torch
from einops import rearrange

from models.config import ModelConfig
from models.exchange import common
from models.exchange.common import Found, State
from models.layers.norm import EPSILON
from othello.data.vocabulary import LI_TO_TOKEN
from othello.engine.notation import CONTEXT
from othello.support.errors import require

NAME = "transformer_lens"
TITLE = "TransformerLens"


class _Conversion(NamedTuple):
    """How one of our tensors appears in TransformerLens."""

    classic_name: str
    modern_name: str
    """The name in version 4, where the tensor has the same shape as ours."""
    pattern: str
    """The einops pattern from our tensor to the classic one, with h heads of width p."""


_SAME = "... -> ..."
_TRANSPOSED = "a b -> b a"
_WEIGHT_BY_HEAD = "(h p) d -> h d p"
_BIAS_BY_HEAD = "(h p) -> h p"
_CONVERSIONS = {
    "embed.weight": _Conversion("embed.W_E", "embed.weight", _SAME),
    "pos_embed.weight": _Conversion("pos_embed.W_pos", "pos_embed.weight", _SAME),
    "head.weight": _Conversion("unembed.W_U", "unembed.weight", _TRANSPOSED),
    "head.bias": _Conversion("unembed.b_U", "unembed.bias", _SAME),
    "attn.out.weight": _Conversion("attn.W_O", "attn.o.weight", "d (h p) -> h p d"),
    "attn.out.bias": _Conversion("attn.b_O", "attn.o.bias", _SAME),
    "attn.query.weight": _Conversion("attn.W_Q", "attn.q.weight", _WEIGHT_BY_HEAD),
    "attn.query.bias": _Conversion("attn.b_Q", "attn.q.bias", _BIAS_BY_HEAD),
    "attn.key.weight": _Conversion("attn.W_K", "attn.k.weight", _WEIGHT_BY_HEAD),
    "attn.key.bias": _Conversion("attn.b_K", "attn.k.bias", _BIAS_BY_HEAD),
    "attn.value.weight": _Conversion("attn.W_V", "attn.v.weight", _WEIGHT_BY_HEAD),
    "attn.value.bias": _Conversion("attn.b_V", "attn.v.bias", _BIAS_BY_HEAD),
    "mlp.gate.weight": _Conversion("mlp.W_gate", "mlp.gate.weight", _TRANSPOSED),
    "mlp.up.weight": _Conversion("mlp.W_in", "mlp.in.weight", _TRANSPOSED),
    "mlp.up.bias": _Conversion("mlp.b_in", "mlp.in.bias", _SAME),
    "mlp.out.weight": _Conversion("mlp.W_out", "mlp.out.weight", _TRANSPOSED),
    "mlp.out.bias": _Conversion("mlp.b_out", "mlp.out.bias", _SAME),
    "ln1.weight": _Conversion("ln1.w", "ln1.weight", _SAME),
    "ln1.bias": _Conversion("ln1.b", "ln1.bias", _SAME),
    "ln2.weight": _Conversion("ln2.w", "ln2.weight", _SAME),
    "ln2.bias": _Conversion("ln2.b", "ln2.bias", _SAME),
    "ln_final.weight": _Conversion("ln_final.w", "ln_final.weight", _SAME),
    "ln_final.bias": _Conversion("ln_final.b", "ln_final.bias", _SAME),
}
"""By our name for the tensor, without its `blocks.N.` prefix."""
_CLASSIC_NAMES = {ours: conversion.classic_name for ours, conversion in _CONVERSIONS.items()}
_MODERN_NAMES = {ours: conversion.modern_name for ours, conversion in _CONVERSIONS.items()}
_BLOCK_BIASES = [
    name for name in _CONVERSIONS if name.startswith(("attn.", "mlp.")) and name.endswith(".bias")
]

_THEIR_NORMS = {"rms": "RMSPre", "layer": "LN", "layer_folded": "LNPre"}
_GATED_ACTIVATIONS = {"relu": "relu2", "silu": "swiglu"}
"""Our activation for each `act_fn` of a gated MLP. A squared ReLU is a gated ReLU whose gate and
input weights are equal, since relu(x) * x is relu(x) squared."""
_FIXED_SETTINGS: dict[str, tuple[Any, ...]] = {
    "positional_embedding_type": ("standard",),
    "attention_dir": ("causal",),
    "use_attn_scale": (True,),
    "attn_scores_soft_cap": (-1,),
    "output_logits_soft_cap": (-1,),
    "attn_only": (False,),
    "parallel_attn_mlp": (False,),
    "use_local_attn": (False,),
    "use_qk_norm": (False,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "post_embedding_ln": (False,),
}
"""TransformerLens's options that our transformer lacks, with the one value that each may have."""


def recognises(state: State) -> bool:
    """Whether a state dict has this layout."""
    return any(key.startswith("unembed.") or key.endswith(".W_Q") for key in state)


def read(state: State, settings: Mapping[str, Any], n_heads: int | None) -> Found:
    """Convert a state dict and its config to our layout. `n_heads` is the --n_heads flag."""
    their_names = _their_names(state)
    n_tokens, _ = common.shape_of(state, their_names["embed.weight"], 2)
    positions_key = their_names["pos_embed.weight"]
    common.shape_of(state, positions_key, 2)  # raises unless it has the two axes of (T, D)
    positions = state[positions_key][: common.MAX_POSITIONS]
    state = state | {positions_key: positions}

    config = _read_config(state, settings, n_heads)
    common.require_layout(
        state, config, n_tokens, lambda template: _layout(template, state, config), len(positions)
    )
    states_heads = _is_classic(state) or common.stated(settings, "n_heads") is not None
    return Found(config, _from_foreign(state, config), states_heads)


def _is_classic(state: State) -> bool:
    """Whether a file has the classic names, whose attention weights have an axis for heads."""
    return any(".W_" in key for key in state)


def _their_names(state: State) -> dict[str, str]:
    """This file's name for each of our tensors."""
    return _CLASSIC_NAMES if _is_classic(state) else _MODERN_NAMES


class _Sizes(NamedTuple):
    d_model: int
    d_mlp: int
    n_layers: int
    n_heads: int
    d_attention: int
    """The width of all the heads together."""

    @property
    def d_head(self) -> int:
        return self.d_attention // max(1, self.n_heads)


def _read_sizes(state: State, settings: Mapping[str, Any], n_heads: int | None) -> _Sizes:
    """The model's sizes, from the shapes of its tensors. Modern files do not show the heads."""
    their_names = _their_names(state)
    up_key = common.rename("blocks.0.mlp.up.weight", their_names)
    query_key = common.rename("blocks.0.attn.query.weight", their_names)

    _, d_model = common.shape_of(state, their_names["embed.weight"], 2)
    if _is_classic(state):
        _, d_mlp = common.shape_of(state, up_key, 2)
        query_shape = common.shape_of(state, query_key, 3)
        n_heads = common.choose_heads(query_shape[0], n_heads)
    else:
        d_mlp, _ = common.shape_of(state, up_key, 2)
        n_heads = common.choose_heads(common.stated(settings, "n_heads"), n_heads)
        query_shape = common.shape_of(state, query_key, 2)
    return _Sizes(
        d_model=d_model,
        d_mlp=d_mlp,
        n_layers=common.count_blocks(state),
        n_heads=n_heads,
        d_attention=query_shape.numel() // d_model,
    )


def _read_config(state: State, settings: Mapping[str, Any], n_heads: int | None) -> ModelConfig:
    """Our config for a file's weights and settings. A model that ours cannot match is refused."""
    sizes = _read_sizes(state, settings, n_heads)
    gate_key = common.rename("blocks.0.mlp.gate.weight", _their_names(state))
    is_gated = gate_key in state
    act_fn = settings.get("act_fn") or "gelu"
    has_norm_weights = any(".ln" in key or key.startswith("ln_final.") for key in state)
    is_rms = str(settings.get("normalization_type")).startswith("RMS")

    require(not (is_rms and has_norm_weights), "it has RMSNorm with weights: fold them in first")
    require(
        not is_gated or act_fn in _GATED_ACTIVATIONS,
        f"{gate_key!r} is a gated MLP's. That can be imported only with a "
        'config.json whose act_fn is "silu", or "relu" for a squared ReLU',
    )
    require(
        settings.get("normalization_type", "LN"), "its config says that it has no normalisation"
    )
    allowed: dict[str, tuple[Any, ...]] = {
        **_FIXED_SETTINGS,
        "act_fn": tuple(_GATED_ACTIVATIONS) if is_gated else ("gelu", "gelu_new", "relu"),
        "normalization_type": ("LN",) if has_norm_weights else ("LNPre", "LN", "RMSPre", "RMS"),
        "final_rms": (False, is_rms),
        "attn_scale": (math.sqrt(sizes.d_head), -1),
    }
    common.require_settings(
        settings,
        allowed,
        d_model=sizes.d_model,
        d_mlp=sizes.d_mlp,
        n_heads=sizes.n_heads,
        n_layers=sizes.n_layers,
        gated_mlp=is_gated,
    )

    if is_rms:
        norm = "rms"
    elif has_norm_weights:
        norm = "layer"
    else:
        norm = "layer_folded"
    activation = _GATED_ACTIVATIONS[act_fn] if is_gated else act_fn
    return ModelConfig(
        d_model=sizes.d_model,
        n_layers=sizes.n_layers,
        n_heads=sizes.n_heads,
        mlp_ratio=sizes.d_mlp / sizes.d_model,
        d_head=0 if sizes.d_attention == sizes.d_model else sizes.d_head,
        activation=cast(Any, activation),
        norm=cast(Any, norm),
        bias=not is_gated or _has_nonzero(state, _BLOCK_BIASES),
        head_bias=_has_nonzero(state, ["head.bias"]),
        init="gpt2",
    )


def _has_nonzero(state: State, our_names: list[str]) -> bool:
    """Whether a file has a value other than zero in any of these tensors, in any block."""
    their_names = _their_names(state)
    suffixes = tuple(their_names[name] for name in our_names)
    return any(bool(value.any()) for key, value in state.items() if key.endswith(suffixes))


def _layout(state: State, file_state: State, config: ModelConfig) -> State:
    """Our `state`, with the names and shapes that the tensors in `file_state` should have."""
    their_names = _their_names(file_state)
    complete = _with_every_tensor(state, config)
    if _is_classic(file_state):
        wanted = _to_classic(complete, config)
    else:
        wanted = {common.rename(key, their_names): value for key, value in complete.items()}

    # Versions of TransformerLens differ in whether the head, and a gated MLP, have biases at all.
    optional = [their_names["head.bias"]]
    if _exports_as_gated(config):
        optional += [their_names["mlp.up.bias"], their_names["mlp.out.bias"]]
    return {
        key: value
        for key, value in wanted.items()
        if key in file_state or not key.endswith(tuple(optional))
    }


def _from_foreign(state: State, config: ModelConfig) -> State:
    """A file's tensors, with our names and shapes."""
    is_classic = _is_classic(state)
    their_names = _their_names(state)
    our_names = common.inverse(their_names)
    ours = {}
    for key, value in state.items():
        name = common.rename(key, our_names)
        if is_classic:
            our_axes, classic_axes = _pattern(name).split(" -> ")
            value = rearrange(value, f"{classic_axes} -> {our_axes}")
        ours[name] = value

    gate_keys = [key for key in ours if ".mlp.gate." in key]
    for gate_key in gate_keys:
        their_key = common.rename(gate_key, their_names)
        up_key = gate_key.replace(".gate.", ".up.")
        up_bias = ours.get(up_key.replace("weight", "bias"))
        require(
            up_bias is None or not up_bias.any(),
            f"{their_key!r} is of a gated MLP with an input bias, which ours cannot express",
        )
        if config.activation != "swiglu":  # our squared ReLU has no gate
            gate = ours.pop(gate_key)
            require(
                torch.equal(gate, ours[up_key]),
                f"{their_key!r} differs from its MLP's input weights, so the MLP is not a squared "
                "ReLU",
            )
    return common.with_zero_biases(ours)


def write_config(
    config: ModelConfig, n_tokens: int = len(LI_TO_TOKEN), n_positions: int = CONTEXT
) -> dict[str, Any]:
    """The keyword arguments of `TransformerBridgeConfig`, and of `HookedTransformerConfig`."""
    is_gated = _exports_as_gated(config)
    act_fn: str = config.activation
    if is_gated:
        act_fn = common.inverse(_GATED_ACTIVATIONS)[config.activation]
    return {
        "n_layers": config.n_layers,
        "d_model": config.d_model,
        "n_heads": config.n_heads,
        "d_head": config.d_attention // config.n_heads,
        "d_mlp": config.d_mlp,
        "d_vocab": n_tokens,
        "n_ctx": n_positions,
        "act_fn": act_fn,
        "gated_mlp": is_gated,
        "normalization_type": _THEIR_NORMS[config.norm],
        "eps": EPSILON,
    }


def to_foreign(state: State, config: ModelConfig) -> State:
    """Convert our state dict to TransformerLens's classic layout."""
    complete = _with_every_tensor(state, config)
    if _exports_as_gated(config):
        require(
            not any(value.any() for key, value in state.items() if _is_mlp_bias(key)),
            "TransformerLens cannot express this model: it has no squared ReLU with biases, nor "
            "SwiGLU",
        )
        complete = {key: value for key, value in complete.items() if not _is_mlp_bias(key)}

    theirs = _to_classic(complete, config)
    n_positions = len(state["pos_embed.weight"])
    causal_mask = torch.ones(n_positions, n_positions).tril().bool()
    masked_score = torch.tensor(-torch.inf)
    for index in range(config.n_layers):
        theirs[f"blocks.{index}.attn.mask"] = causal_mask
        theirs[f"blocks.{index}.attn.IGNORE"] = masked_score
    return theirs


def _exports_as_gated(config: ModelConfig) -> bool:
    """Whether TransformerLens needs a gated MLP to express this model's activation."""
    return config.activation in _GATED_ACTIVATIONS.values()


def _is_mlp_bias(key: str) -> bool:
    return ".mlp." in key and key.endswith(".bias")


def _with_every_tensor(state: State, config: ModelConfig) -> State:
    """Our `state`, still under our names, with the tensors that TransformerLens expects.

    Missing biases become zeros, except that a gate has none. A squared ReLU gets a gate.
    """
    n_tokens = len(state["head.weight"])
    complete = {"head.bias": torch.zeros(n_tokens)}
    for key, value in common.with_zero_biases(state).items():
        if not key.endswith(".mlp.gate.bias"):
            complete[key] = value
    if config.activation == "relu2":
        up_keys = [key for key in complete if key.endswith(".mlp.up.weight")]
        for up_key in up_keys:
            complete[up_key.replace(".up.", ".gate.")] = complete[up_key]
    return complete


def _to_classic(state: State, config: ModelConfig) -> State:
    """Our tensors, with the classic names and shapes."""
    classic = {}
    for key, value in state.items():
        pattern = _pattern(key)
        axis_sizes = {"h": config.n_heads} if "(h p)" in pattern else {}
        classic[common.rename(key, _CLASSIC_NAMES)] = rearrange(value, pattern, **axis_sizes)
    return classic


def _pattern(our_key: str) -> str:
    """The einops pattern that turns one of our tensors into the classic one."""
    name = our_key
    if our_key.startswith("blocks."):
        _, _, name = our_key.split(".", 2)
    return _CONVERSIONS[name].pattern
