"""The Transformer and the Mamba of alxndrTL/othello_mamba. Import only.

Their RMSNorm has weights, and ours has none. The weights are folded into the linear maps that
follow each norm, which changes no activation at any hook point.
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
    """Whether a state dict has this layout."""
    return any(key.startswith("core.layers.") for key in state)


def read(state: State, settings: Mapping[str, Any], n_heads: int | None) -> Found:
    """Convert a state dict and its config to our layout. `n_heads` is the --n_heads flag."""
    require(
        not any(".moe." in key for key in state),
        "it is othello_mamba's Jamba, which needs what this toolkit's jamba lacks: a mixture of "
        "experts, grouped-query attention, and attention with no position embeddings",
    )
    n_tokens, width = common.shape_of(state, "embedding.weight", 2)
    n_layers = common.count_blocks(state, "core.layers.")
    common.require_settings(settings, {}, d_model=width, n_layers=n_layers)
    stated_heads = common.stated(settings, "n_heads")

    file = Taker(state)
    embeddings = file.take("embedding.weight", n_tokens, width)
    head = file.take("lm_head.weight", n_tokens, width, default=embeddings)
    final_norm = file.take("out_norm.weight", width)
    ours = {"embed.weight": embeddings, "head.weight": head * final_norm}

    is_transformer = "core.PE.weight" in state  # only the Transformer has position embeddings
    if is_transformer:
        ours["pos_embed.weight"] = file.positions("core.PE.weight", width)
        config_values = _transformer_config_values(state)
        config_values["n_heads"] = common.choose_heads(stated_heads, n_heads)
    else:
        config_values = _mamba_config_values(state)
    config = ModelConfig(**config_values, d_model=width, n_layers=n_layers, init="gpt2")

    take_block = _take_transformer_block if is_transformer else _take_mamba_block
    for index in range(config.n_layers):
        block = take_block(file, f"core.layers.{index}", config)
        for name, value in block.items():
            ours[f"blocks.{index}.{name}"] = value
    file.finish()
    states_heads = stated_heads is not None or not config.uses("n_heads")
    return Found(config, ours, states_heads)


def _transformer_config_values(state: State) -> dict[str, Any]:
    """The settings of `ModelConfig` that a Transformer's weights imply."""
    d_mlp, width = common.shape_of(state, "core.layers.0.mlp.fc_1.weight", 2)
    has_biases = any(key.endswith(".bias") for key in state)
    return {"activation": "swiglu", "mlp_ratio": d_mlp / width, "bias": has_biases}


def _take_transformer_block(file: Taker, block: str, config: ModelConfig) -> State:
    """The weights of the Transformer block named `block`, under our names within a block."""
    width = config.d_model
    d_mlp = config.d_mlp
    attention_norm = file.take(f"{block}.attention_norm.weight", width)
    mlp_norm = file.take(f"{block}.mlp_norm.weight", width)
    no_norm = torch.ones(1)
    # Each linear map's name in the file, our name, its shape, and the norm that comes before it.
    linear_maps = (
        ("sa.query_proj", "attn.query", (width, width), attention_norm),
        ("sa.key_proj", "attn.key", (width, width), attention_norm),
        ("sa.value_proj", "attn.value", (width, width), attention_norm),
        ("sa.c_proj", "attn.out", (width, width), no_norm),
        ("mlp.fc_1", "mlp.gate", (d_mlp, width), mlp_norm),
        ("mlp.fc_3", "mlp.up", (d_mlp, width), mlp_norm),
        ("mlp.fc_2", "mlp.out", (width, d_mlp), no_norm),
    )
    ours: State = {}
    for their_name, our_name, shape, norm in linear_maps:
        ours |= file.affine(f"{block}.{their_name}", our_name, *shape)
        ours[f"{our_name}.weight"] = ours[f"{our_name}.weight"] * norm
    file.left.pop(f"{block}.sa.mask", None)  # the causal mask is not a weight
    return ours


def _mamba_config_values(state: State) -> dict[str, Any]:
    """The settings of `ModelConfig` that a Mamba's weights imply."""
    mixer = "core.layers.0.mixer"
    width = state["embedding.weight"].shape[1]
    channels, d_state = common.shape_of(state, f"{mixer}.A_log", 2)
    _, _, d_conv = common.shape_of(state, f"{mixer}.conv1d.weight", 3)
    return {
        "architecture": "mamba",
        "d_state": d_state,
        "expand": channels // width,
        "d_conv": d_conv,
        "inner_norms": f"{mixer}.dt_layernorm.weight" in state,
    }


def _take_mamba_block(file: Taker, block: str, config: ModelConfig) -> State:
    """The weights of the Mamba block named `block`, under our names within a block."""
    mixer = f"{block}.mixer"
    width = config.d_model
    d_state = config.d_state
    channels = config.expand * width
    dt_rank = math.ceil(width / 16)  # Mamba's default rank for the step size's projection

    norm = file.take(f"{block}.norm.weight", width)
    in_projection = file.take(f"{mixer}.in_proj.weight", 2 * channels, width) * norm
    up, gate = in_projection.chunk(2)
    convolution = file.affine(f"{mixer}.conv1d", "conv", channels, 1, config.d_conv)
    ours = {
        "up.weight": up,
        "gate.weight": gate,
        "convolution.weight": convolution["conv.weight"][:, 0].T,
        "convolution.bias": convolution["conv.bias"],
        "select.weight": file.take(f"{mixer}.x_proj.weight", dt_rank + 2 * d_state, channels),
        "dt_weight": file.take(f"{mixer}.dt_proj.weight", channels, dt_rank),
        "dt_bias": file.take(f"{mixer}.dt_proj.bias", channels),
        "A_log": file.take(f"{mixer}.A_log", channels, d_state),
        "D": file.take(f"{mixer}.D", channels),
        "out.weight": file.take(f"{mixer}.out_proj.weight", width, channels),
    }
    if config.inner_norms:
        ours["norms.0.weight"] = file.take(f"{mixer}.dt_layernorm.weight", dt_rank)
        ours["norms.1.weight"] = file.take(f"{mixer}.B_layernorm.weight", d_state)
        ours["norms.2.weight"] = file.take(f"{mixer}.C_layernorm.weight", d_state)
    return {f"mamba.{name}": value for name, value in ours.items()}
