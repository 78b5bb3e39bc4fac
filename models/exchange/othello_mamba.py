"""The Transformer and the Mamba of alxndrTL/othello_mamba. Import only.

Their RMSNorm has weights. Those are folded into the maps that follow, which changes no activation
at any hook point.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch

from models.config import ModelConfig
from models.exchange import common
from models.exchange.common import Found, State, Taker
from othello.support.errors import require

TITLE = "othello_mamba"


def recognises(state: State) -> bool:
    return any(key.startswith("core.layers.") for key in state)


def read(state: State, settings: Mapping[str, Any], n_heads: int | None) -> Found:
    require(
        not any(".moe." in key for key in state),
        "it is othello_mamba's Jamba, which needs what this toolkit's jamba lacks: a mixture of "
        "experts, grouped-query attention, and attention with no position embeddings",
    )
    tokens, width = common.shape_of(state, "embedding.weight", 2)
    sizes: dict[str, Any] = {
        "d_model": width,
        "n_layers": common.count_blocks(state, "core.layers."),
    }
    common.require_settings(settings, {}, **sizes)
    file, heads = Taker(state), common.stated(settings, "n_heads")
    ours = {"embed.weight": file.take("embedding.weight", tokens, width)}
    head = file.take("lm_head.weight", tokens, width, default=ours["embed.weight"])
    ours["head.weight"] = head * file.take("out_norm.weight", width)
    if "core.PE.weight" in state:
        ours["pos_embed.weight"] = file.positions("core.PE.weight", width)
        form, block = _transformer_form(state), _transformer_block
        form["n_heads"] = common.choose_heads(heads, n_heads)
    else:
        form, block = _mamba_form(state), _mamba_block
    config = ModelConfig(**form | sizes, init="gpt2")
    for i in range(config.n_layers):
        parts = block(file, f"core.layers.{i}", config)
        ours |= {f"blocks.{i}.{name}": value for name, value in parts.items()}
    file.finish()
    return Found(config, ours, heads is not None or not config.uses("n_heads"))


def _transformer_form(state: State) -> dict[str, Any]:
    d_mlp, width = common.shape_of(state, "core.layers.0.mlp.fc_1.weight", 2)
    has_biases = any(key.endswith(".bias") for key in state)
    return {"activation": "swiglu", "mlp_ratio": d_mlp / width, "bias": has_biases}


def _transformer_block(file: Taker, block: str, config: ModelConfig) -> State:
    width, d_mlp, ours = config.d_model, config.d_mlp, State()
    before_attention = file.take(f"{block}.attention_norm.weight", width)
    before_mlp = file.take(f"{block}.mlp_norm.weight", width)
    for theirs, name, shape, norm in (
        ("sa.query_proj", "attn.query", (width, width), before_attention),
        ("sa.key_proj", "attn.key", (width, width), before_attention),
        ("sa.value_proj", "attn.value", (width, width), before_attention),
        ("sa.c_proj", "attn.out", (width, width), torch.ones(1)),
        ("mlp.fc_1", "mlp.gate", (d_mlp, width), before_mlp),
        ("mlp.fc_3", "mlp.up", (d_mlp, width), before_mlp),
        ("mlp.fc_2", "mlp.out", (width, d_mlp), torch.ones(1)),
    ):
        ours |= file.affine(f"{block}.{theirs}", name, *shape)
        ours[f"{name}.weight"] = ours[f"{name}.weight"] * norm
    file.left.pop(f"{block}.sa.mask", None)
    return ours


def _mamba_form(state: State) -> dict[str, Any]:
    mixer = "core.layers.0.mixer"
    channels, d_state = common.shape_of(state, f"{mixer}.A_log", 2)
    return {
        "architecture": "mamba",
        "d_state": d_state,
        "expand": channels // state["embedding.weight"].shape[1],
        "d_conv": common.shape_of(state, f"{mixer}.conv1d.weight", 3)[2],
        "inner_norms": f"{mixer}.dt_layernorm.weight" in state,
    }


def _mamba_block(file: Taker, block: str, config: ModelConfig) -> State:
    width, n, mixer = config.d_model, config.d_state, f"{block}.mixer"
    channels, rank = config.expand * width, math.ceil(width / 16)
    norm = file.take(f"{block}.norm.weight", width)
    up, gate = (file.take(f"{mixer}.in_proj.weight", 2 * channels, width) * norm).chunk(2)
    convolution = file.affine(f"{mixer}.conv1d", "", channels, 1, config.d_conv)
    ours = {
        "up.weight": up,
        "gate.weight": gate,
        "convolution.weight": convolution[".weight"][:, 0].T,
        "convolution.bias": convolution[".bias"],
        "select.weight": file.take(f"{mixer}.x_proj.weight", rank + 2 * n, channels),
        "dt_weight": file.take(f"{mixer}.dt_proj.weight", channels, rank),
        "dt_bias": file.take(f"{mixer}.dt_proj.bias", channels),
        "A_log": file.take(f"{mixer}.A_log", channels, n),
        "D": file.take(f"{mixer}.D", channels),
        "out.weight": file.take(f"{mixer}.out_proj.weight", width, channels),
    }
    for i, (name, size) in enumerate([("dt", rank), ("B", n), ("C", n)] * config.inner_norms):
        ours[f"norms.{i}.weight"] = file.take(f"{mixer}.{name}_layernorm.weight", size)
    return {f"mamba.{name}": value for name, value in ours.items()}
