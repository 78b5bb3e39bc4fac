"""TransformerLens state dicts, LayerNorm folded or not.

Exports use the classic names (`blocks.0.attn.W_Q`), which every version can load. Imports also take
version 4's own (`blocks.0.attn.q.weight`).
"""

import math
from collections.abc import Mapping
from typing import Any, cast

import torch
from einops import rearrange

from models.config import ModelConfig
from models.exchange import common
from models.exchange.common import Found, State
from models.layers.norm import EPSILON
from othello.engine.notation import CONTEXT
from othello.support.errors import require

NAME = "transformer_lens"
TITLE = "TransformerLens"

_SAME, _TRANSPOSED = "... -> ...", "a b -> b a"
# Our name: the classic name, version 4's name, and how our tensor becomes the classic one.
_TABLE = {
    "embed.weight": ("embed.W_E", "embed.weight", _SAME),
    "pos_embed.weight": ("pos_embed.W_pos", "pos_embed.weight", _SAME),
    "head.weight": ("unembed.W_U", "unembed.weight", _TRANSPOSED),
    "head.bias": ("unembed.b_U", "unembed.bias", _SAME),
    "attn.out.weight": ("attn.W_O", "attn.o.weight", "d (h p) -> h p d"),
    "attn.out.bias": ("attn.b_O", "attn.o.bias", _SAME),
    "mlp.gate.weight": ("mlp.W_gate", "mlp.gate.weight", _TRANSPOSED),
}
for _name in ("query", "key", "value"):
    _x = _name[0]
    _TABLE[f"attn.{_name}.weight"] = (
        f"attn.W_{_x.upper()}",
        f"attn.{_x}.weight",
        "(h p) d -> h d p",
    )
    _TABLE[f"attn.{_name}.bias"] = (f"attn.b_{_x.upper()}", f"attn.{_x}.bias", "(h p) -> h p")
for _name, _x in (("up", "in"), ("out", "out")):
    _TABLE[f"mlp.{_name}.weight"] = (f"mlp.W_{_x}", f"mlp.{_x}.weight", _TRANSPOSED)
    _TABLE[f"mlp.{_name}.bias"] = (f"mlp.b_{_x}", f"mlp.{_x}.bias", _SAME)
for _name in ("ln1", "ln2", "ln_final"):
    _TABLE[f"{_name}.weight"] = (f"{_name}.w", f"{_name}.weight", _SAME)
    _TABLE[f"{_name}.bias"] = (f"{_name}.b", f"{_name}.bias", _SAME)
_CLASSIC = {ours: row[0] for ours, row in _TABLE.items()}
_MODERN = {ours: row[1] for ours, row in _TABLE.items()}

_NORMS = {"rms": "RMSPre", "layer": "LN", "layer_folded": "LNPre"}
_GATED = {"relu": "relu2", "silu": "swiglu"}
_FIXED: dict[str, tuple[Any, ...]] = {
    "positional_embedding_type": ("standard",),
    "attention_dir": ("causal",),
    "use_attn_scale": (True,),
    "attn_scores_soft_cap": (-1,),
    "output_logits_soft_cap": (-1,),
    **dict.fromkeys(("attn_only", "parallel_attn_mlp", "use_local_attn", "use_qk_norm"), (False,)),
    **dict.fromkeys(("scale_attn_by_inverse_layer_idx", "post_embedding_ln"), (False,)),
}


def recognises(state: State) -> bool:
    return any(key.startswith("unembed.") or key.endswith(".W_Q") for key in state)


def read(state: State, settings: Mapping[str, Any], n_heads: int | None) -> Found:
    names = _CLASSIC if _is_classic(state) else _MODERN
    tokens, _ = common.shape_of(state, names["embed.weight"], 2)
    common.shape_of(state, positions := names["pos_embed.weight"], 2)
    state = state | {positions: state[positions][:CONTEXT]}
    config = _read_config(state, settings, n_heads)
    common.require_layout(state, config, tokens, lambda own: _layout(own, state, config))
    states_heads = _is_classic(state) or common.stated(settings, "n_heads") is not None
    return Found(config, _from_foreign(state, config), states_heads)


def _is_classic(state: State) -> bool:
    """True for the classic names, whose attention weights have an axis for heads."""
    return any(".W_" in key for key in state)


def _read_config(state: State, settings: Mapping[str, Any], n_heads: int | None) -> ModelConfig:
    is_classic = _is_classic(state)
    names = _CLASSIC if is_classic else _MODERN

    def key(ours: str) -> str:
        return common.rename(ours, names)

    _, d_model = common.shape_of(state, key("embed.weight"), 2)
    d_mlp = common.shape_of(state, key("blocks.0.mlp.up.weight"), 2)[1 if is_classic else 0]
    stated = (
        common.shape_of(state, "blocks.0.attn.W_Q", 3)[0]
        if is_classic
        else common.stated(settings, "n_heads")
    )
    heads, n_layers = common.choose_heads(stated, n_heads), common.count_blocks(state)
    query = common.shape_of(state, key("blocks.0.attn.query.weight"), 2 + is_classic)
    d_attention = query.numel() // d_model
    d_head, activation = d_attention // max(1, heads), settings.get("act_fn") or "gelu"

    has_norm_weights = any(".ln" in name or name.startswith("ln_final.") for name in state)
    is_gated = key("blocks.0.mlp.gate.weight") in state
    is_rms = str(settings.get("normalization_type")).startswith("RMS")
    require(not (is_rms and has_norm_weights), "it has RMSNorm with weights: fold them in first")
    require(
        not is_gated or activation in _GATED,
        f"{key('blocks.0.mlp.gate.weight')!r} is a gated MLP's. That can be imported only with a "
        'config.json whose act_fn is "silu", or "relu" for a squared ReLU',
    )
    require(
        settings.get("normalization_type", "LN"), "its config says that it has no normalisation"
    )
    sizes = {
        "d_model": d_model,
        "d_mlp": d_mlp,
        "n_heads": heads,
        "n_layers": n_layers,
        "gated_mlp": is_gated,
    }
    allowed = {
        "act_fn": tuple(_GATED) if is_gated else ("gelu", "gelu_new", "relu"),
        "normalization_type": ("LN",) if has_norm_weights else ("LNPre", "LN", "RMSPre", "RMS"),
        "final_rms": (False, is_rms),
        "attn_scale": (math.sqrt(d_head), -1),
    }
    common.require_settings(settings, _FIXED | allowed, **sizes)

    def has_any(suffixes: tuple[str, ...]) -> bool:
        return any(bool(value.any()) for name, value in state.items() if name.endswith(suffixes))

    block_biases = tuple(
        key(ours) for ours in _TABLE if ours.endswith(".bias") and ours[:3] in ("att", "mlp")
    )
    return ModelConfig(
        d_model=d_model,
        n_layers=n_layers,
        n_heads=heads,
        mlp_ratio=d_mlp / d_model,
        d_head=0 if d_attention == d_model else d_head,
        activation=cast(Any, _GATED[activation] if is_gated else activation),
        norm="rms" if is_rms else "layer" if has_norm_weights else "layer_folded",
        bias=not is_gated or has_any(block_biases),
        head_bias=has_any((key("head.bias"),)),
        init="gpt2",
    )


def write_config(config: ModelConfig) -> dict[str, Any]:
    """The keywords of `TransformerBridgeConfig`, and of `HookedTransformerConfig`."""
    is_gated = config.activation in _GATED.values()
    return {
        "n_layers": config.n_layers,
        "d_model": config.d_model,
        "n_heads": config.n_heads,
        "d_head": config.d_attention // config.n_heads,
        "d_mlp": config.d_mlp,
        "d_vocab": 61,
        "n_ctx": CONTEXT,
        "act_fn": common.inverse(_GATED).get(config.activation, config.activation),
        "gated_mlp": is_gated,
        "normalization_type": _NORMS[config.norm],
        "eps": EPSILON,
    }


def _layout(state: State, found: State, config: ModelConfig) -> State:
    """Our tensors with the names and shapes that the `found` ones should have."""
    wanted = _with_every_part(state, config)
    if _is_classic(found):
        wanted, names = _to_classic(wanted, config), _CLASSIC
    else:
        wanted, names = (
            {common.rename(key, _MODERN): value for key, value in wanted.items()},
            _MODERN,
        )
    # Versions differ in whether the head, and a gated MLP, have biases at all.
    optional = [names["head.bias"]]
    if config.activation in _GATED.values():
        optional += [names["mlp.up.bias"], names["mlp.out.bias"]]
    return {
        key: value
        for key, value in wanted.items()
        if key in found or not key.endswith(tuple(optional))
    }


def _from_foreign(state: State, config: ModelConfig) -> State:
    is_classic = _is_classic(state)
    names, ours = common.inverse(_CLASSIC if is_classic else _MODERN), {}
    for key, value in state.items():
        name = common.rename(key, names)
        backwards = " -> ".join(_pattern(name).split(" -> ")[::-1])
        ours[name] = rearrange(value, backwards) if is_classic else value
    for key in [key for key in ours if ".mlp.gate." in key]:
        up, theirs = key.replace(".gate.", ".up."), common.rename(key, common.inverse(names))
        require(
            not ours.get(up.replace("weight", "bias"), torch.zeros(1)).any(),
            f"{theirs!r} is of a gated MLP with an input bias, which ours cannot express",
        )
        require(
            config.activation == "swiglu" or torch.equal(ours.pop(key), ours[up]),
            f"{theirs!r} differs from its MLP's input weights, so it is no squared ReLU",
        )
    return common.with_zero_biases(ours)


def to_foreign(state: State, config: ModelConfig) -> State:
    if config.activation in _GATED.values():
        require(
            not any(
                x.any() for key, x in state.items() if ".mlp." in key and key.endswith(".bias")
            ),
            "TransformerLens cannot express this model: it has no squared ReLU with biases, nor "
            "SwiGLU",
        )
    state = _with_every_part(state, config)
    if config.activation in _GATED.values():
        state = {k: x for k, x in state.items() if not (".mlp." in k and k.endswith(".bias"))}
    buffers = {
        "mask": torch.ones(CONTEXT, CONTEXT).tril().bool(),
        "IGNORE": torch.tensor(-torch.inf),
    }
    return _to_classic(state, config) | {
        f"blocks.{i}.attn.{name}": x for i in range(config.n_layers) for name, x in buffers.items()
    }


def _with_every_part(state: State, config: ModelConfig) -> State:
    state = {"head.bias": torch.zeros(len(state["head.weight"]))} | common.with_zero_biases(state)
    state = {key: value for key, value in state.items() if not key.endswith(".mlp.gate.bias")}
    if config.activation == "relu2":  # relu(x) * x is relu(x) squared
        ups = [key for key in state if key.endswith(".mlp.up.weight")]
        state |= {key.replace(".up.", ".gate."): state[key] for key in ups}
    return state


def _to_classic(state: State, config: ModelConfig) -> State:
    classic = {}
    for key, value in state.items():
        heads = {"h": config.n_heads} if "(h p)" in _pattern(key) else {}
        classic[common.rename(key, _CLASSIC)] = rearrange(value, _pattern(key), **heads)
    return classic


def _pattern(ours: str) -> str:
    return _TABLE[ours.split(".", 2)[2] if ours.startswith("blocks.") else ours][2]
