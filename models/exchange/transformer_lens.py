"""TransformerLens state dicts, LayerNorm folded or not.

Exports use the classic names (`blocks.0.attn.W_Q`), which every version can load. Imports also take
version 4's own (`blocks.0.attn.q.weight`).
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from einops import rearrange

from models.config import ModelConfig
from models.exchange import common
from models.exchange.common import State
from models.layers.norm import EPSILON
from othello.engine.notation import CONTEXT
from othello.errors import require

NAME = "transformer_lens"
CONFIG_KEYS = ("act_fn", "normalization_type")
BUFFERS = (".attn.mask", ".attn.IGNORE")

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
_FIXED: dict[str, tuple[Any, ...]] = {
    "eps": (EPSILON,),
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


def states_heads(state: State) -> bool:
    """True for the classic names, whose attention weights have an axis for heads."""
    return any(".W_" in key for key in state)


def read_config(state: State, settings: Mapping[str, Any], n_heads: int | None) -> ModelConfig:
    is_classic = states_heads(state)
    names = _CLASSIC if is_classic else _MODERN

    def key(ours: str) -> str:
        return common.rename(ours, names)

    _, d_model = common.shape_of(state, key("embed.weight"), 2)
    d_mlp = common.shape_of(state, key("blocks.0.mlp.up.weight"), 2)[1 if is_classic else 0]
    stated = (
        common.shape_of(state, "blocks.0.attn.W_Q", 3)[0] if is_classic else settings.get("n_heads")
    )
    heads, n_layers = common.choose_heads(stated, n_heads), common.count_blocks(state)

    has_norm_weights = any(".ln" in name or name.startswith("ln_final.") for name in state)
    is_gated = key("blocks.0.mlp.gate.weight") in state
    is_rms = str(settings.get("normalization_type")).startswith("RMS")
    require(not (is_rms and has_norm_weights), "it has RMSNorm with weights: fold them in first")
    require(
        not is_gated or settings.get("act_fn") == "relu",
        f"{key('blocks.0.mlp.gate.weight')!r} is a gated MLP's. That can be imported only as a "
        'squared ReLU, with the config.json of its export (act_fn "relu")',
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
        "act_fn": ("gelu", "gelu_new", "relu"),
        "normalization_type": ("LN",) if has_norm_weights else ("LNPre", "LN", "RMSPre", "RMS"),
        "final_rms": (False, is_rms),
        "attn_scale": (math.sqrt(d_model / max(1, heads)), -1),
    }
    common.require_settings(
        settings, _FIXED | allowed | {name: (value,) for name, value in sizes.items()}
    )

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
        activation="relu2" if is_gated else settings.get("act_fn") or "gelu",
        norm="rms" if is_rms else "layer" if has_norm_weights else "layer_folded",
        bias=not is_gated or has_any(block_biases),
        head_bias=has_any((key("head.bias"),)),
        init="gpt2",
    )


def write_config(config: ModelConfig) -> dict[str, Any]:
    """The keywords of `TransformerBridgeConfig`."""
    is_gated = config.activation == "relu2"
    return {
        "n_layers": config.n_layers,
        "d_model": config.d_model,
        "n_heads": config.n_heads,
        "d_head": config.d_model // config.n_heads,
        "d_mlp": config.d_mlp,
        "d_vocab": 61,
        "n_ctx": CONTEXT,
        "act_fn": "relu" if is_gated else config.activation,
        "gated_mlp": is_gated,
        "normalization_type": _NORMS[config.norm],
        "eps": EPSILON,
    }


def layout(state: State, found: State, config: ModelConfig) -> State:
    """Our tensors with the names and shapes that the `found` ones should have."""
    wanted = _with_every_part(state, config)
    if states_heads(found):
        wanted, names = _to_classic(wanted, config), _CLASSIC
    else:
        wanted, names = (
            {common.rename(key, _MODERN): value for key, value in wanted.items()},
            _MODERN,
        )
    # Versions differ in whether the head, and a gated MLP, have biases at all.
    optional = [names["head.bias"]]
    if config.activation == "relu2":
        optional += [names["mlp.up.bias"], names["mlp.out.bias"]]
    return {
        key: value
        for key, value in wanted.items()
        if key in found or not key.endswith(tuple(optional))
    }


def from_foreign(state: State, config: ModelConfig) -> State:
    is_classic = states_heads(state)
    names, ours = common.inverse(_CLASSIC if is_classic else _MODERN), {}
    for key, value in state.items():
        name = common.rename(key, names)
        backwards = " -> ".join(_pattern(name).split(" -> ")[::-1])
        ours[name] = rearrange(value, backwards) if is_classic else value
    for key in [key for key in ours if ".mlp.gate." in key]:
        up = key.replace(".gate.", ".up.")
        require(
            torch.equal(ours.pop(key), ours[up])
            and not ours.get(up.replace("weight", "bias"), torch.zeros(1)).any(),
            f"{common.rename(key, common.inverse(names))!r} differs from its MLP's input weights: "
            "a gated MLP can be imported only where it is a squared ReLU",
        )
    return common.with_zero_biases(ours)


def to_foreign(state: State, config: ModelConfig) -> State:
    state = _with_every_part(state, config)
    if config.activation == "relu2":
        biases = [state.pop(key) for key in list(state) if ".mlp." in key and key.endswith(".bias")]
        require(
            not any(bias.any() for bias in biases),
            "TransformerLens cannot express this model: it has no squared ReLU with biases",
        )
    return _to_classic(state, config)


def _with_every_part(state: State, config: ModelConfig) -> State:
    state = {"head.bias": torch.zeros(len(state["head.weight"]))} | common.with_zero_biases(state)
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
