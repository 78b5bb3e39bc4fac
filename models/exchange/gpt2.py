"""GPT-2's layout, as nanoGPT, today's minGPT and `GPT2LMHeadModel` save it. Import only."""

from collections.abc import Mapping
from typing import Any

from models.config import LI_FORM, ModelConfig
from models.exchange import common
from models.exchange.common import Found, State, Taker

TITLE = "nanoGPT, Hugging Face GPT-2"
_ACTIVATIONS = {
    "gelu": "gelu",
    "relu": "relu",
    "relu2": "relu2",
    "gelu_new": "gelu_new",
    "gelu_pytorch_tanh": "gelu_new",
    "gelu_fast": "gelu_new",
}
"""Our name for each of Hugging Face's activations."""
_ALLOWED_SETTINGS: dict[str, tuple[Any, ...]] = {
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "act_fn": tuple(_ACTIVATIONS),
}
_CAUSAL_MASKS = (".attn.bias", ".attn.masked_bias")


def recognises(state: State) -> bool:
    """Whether a state dict has this layout."""
    return any(".attn.c_attn." in key for key in state)


def read(state: State, settings: Mapping[str, Any], n_heads: int | None) -> Found:
    """Convert a state dict and its config to our layout. `n_heads` is the --n_heads flag."""
    has_masks = any(key.endswith(_CAUSAL_MASKS) for key in state)
    state = {
        key.removeprefix("transformer."): value
        for key, value in state.items()
        if not key.endswith(_CAUSAL_MASKS)
    }
    n_tokens, width = common.shape_of(state, "wte.weight", 2)

    # Hugging Face's Conv1D holds a linear map transposed, which tells its files from nanoGPT's.
    is_hugging_face = common.shape_of(state, "h.0.attn.c_attn.weight", 2)[0] == width
    if is_hugging_face:
        for key, value in state.items():
            if key.startswith("h.") and value.ndim == 2:
                state[key] = value.T

    d_mlp, _ = common.shape_of(state, "h.0.mlp.c_fc.weight", 2)
    n_layers = common.count_blocks(state, "h.")
    common.require_settings(settings, _ALLOWED_SETTINGS, d_model=width, n_layers=n_layers)
    activation = common.stated(settings, "act_fn")
    if activation is None:  # only nanoGPT has the exact GELU, and not its tanh approximation
        activation = "gelu_new" if is_hugging_face or _is_mingpt(state, has_masks) else "gelu"
    stated_heads = common.stated(settings, "n_heads")
    config_values: dict[str, Any] = {
        **LI_FORM,
        "d_model": width,
        "n_layers": n_layers,
        "mlp_ratio": d_mlp / width,
        "activation": _ACTIVATIONS[activation],
        "n_heads": common.choose_heads(stated_heads, n_heads),
    }
    config = ModelConfig(**config_values)

    file = Taker(state)
    embeddings = file.take("wte.weight", n_tokens, width)
    ours = {
        "embed.weight": embeddings,
        "pos_embed.weight": file.positions("wpe.weight", width),
        "head.weight": file.take("lm_head.weight", n_tokens, width, default=embeddings),
    }
    ours |= file.affine("ln_f", "ln_final", width)
    for index in range(config.n_layers):
        ours |= _take_block(file, index, width, d_mlp)
    file.finish()
    return Found(config, ours, states_heads=stated_heads is not None)


def _is_mingpt(state: State, has_masks: bool) -> bool:
    """Today's minGPT has these names too. It saves its masks, and never ties its head."""
    head = state.get("lm_head.weight")
    return has_masks and head is not None and not head.equal(state["wte.weight"])


def _take_block(file: Taker, index: int, width: int, d_mlp: int) -> State:
    """The weights of one block, under our names."""
    theirs = f"h.{index}"
    ours = f"blocks.{index}"
    block = file.affine(f"{theirs}.ln_1", f"{ours}.ln1", width)
    block |= file.affine(f"{theirs}.ln_2", f"{ours}.ln2", width)
    block |= file.affine(f"{theirs}.attn.c_proj", f"{ours}.attn.out", width, width)
    block |= file.affine(f"{theirs}.mlp.c_fc", f"{ours}.mlp.up", d_mlp, width)
    block |= file.affine(f"{theirs}.mlp.c_proj", f"{ours}.mlp.out", width, d_mlp)

    # GPT-2 computes the queries, keys and values with a single linear map.
    joint = file.affine(f"{theirs}.attn.c_attn", "joint", 3 * width, width)
    for kind in ("weight", "bias"):
        query, key, value = joint[f"joint.{kind}"].chunk(3)
        block[f"{ours}.attn.query.{kind}"] = query
        block[f"{ours}.attn.key.{kind}"] = key
        block[f"{ours}.attn.value.{kind}"] = value
    return block
