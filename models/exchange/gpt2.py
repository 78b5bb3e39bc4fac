"""GPT-2's layout, as nanoGPT and Hugging Face's `GPT2LMHeadModel` save it. Import only."""

from collections.abc import Mapping
from typing import Any

from models.config import LI_FORM, ModelConfig
from models.exchange import common
from models.exchange.common import Found, State, Taker

TITLE = "nanoGPT, Hugging Face GPT-2"
_ACTIVATIONS = {"gelu": "gelu", "relu": "relu"}
_ACTIVATIONS |= dict.fromkeys(("gelu_new", "gelu_pytorch_tanh", "gelu_fast"), "gelu_new")
_FIXED = {"scale_attn_weights": (True,), "scale_attn_by_inverse_layer_idx": (False,)}


def recognises(state: State) -> bool:
    return any(".attn.c_attn." in key for key in state)


def read(state: State, settings: Mapping[str, Any], n_heads: int | None) -> Found:
    state = {
        key.removeprefix("transformer."): value
        for key, value in state.items()
        if not key.endswith((".attn.bias", ".attn.masked_bias"))  # the causal mask
    }
    tokens, width = common.shape_of(state, "wte.weight", 2)
    # Hugging Face's Conv1D holds a linear map transposed, and its GELU is the tanh form.
    if is_conv := common.shape_of(state, "h.0.attn.c_attn.weight", 2)[0] == width:
        state |= {key: x.T for key, x in state.items() if key.startswith("h.") and x.ndim == 2}
    d_mlp, _ = common.shape_of(state, "h.0.mlp.c_fc.weight", 2)
    sizes: dict[str, Any] = {"d_model": width, "n_layers": common.count_blocks(state, "h.")}
    common.require_settings(settings, _FIXED | {"act_fn": tuple(_ACTIVATIONS)}, **sizes)
    activation = common.stated(settings, "act_fn") or ("gelu_new" if is_conv else "gelu")
    form: dict[str, Any] = {"mlp_ratio": d_mlp / width, "activation": _ACTIVATIONS[activation]}
    config = ModelConfig(
        **LI_FORM | sizes | form,
        n_heads=common.choose_heads(common.stated(settings, "n_heads"), n_heads),
    )

    file = Taker(state)
    ours = {"embed.weight": file.take("wte.weight", tokens, width)}
    ours["pos_embed.weight"] = file.positions("wpe.weight", width)
    ours["head.weight"] = file.take("lm_head.weight", tokens, width, default=ours["embed.weight"])
    ours |= file.affine("ln_f", "ln_final", width)
    for i in range(config.n_layers):
        for theirs, name, shape in (
            ("ln_1", "ln1", [width]),
            ("ln_2", "ln2", [width]),
            ("attn.c_proj", "attn.out", [width, width]),
            ("mlp.c_fc", "mlp.up", [d_mlp, width]),
            ("mlp.c_proj", "mlp.out", [width, d_mlp]),
        ):
            ours |= file.affine(f"h.{i}.{theirs}", f"blocks.{i}.{name}", *shape)
        for key, joint in file.affine(f"h.{i}.attn.c_attn", "", 3 * width, width).items():
            for name, part in zip(("query", "key", "value"), joint.chunk(3), strict=True):
                ours[f"blocks.{i}.attn.{name}{key}"] = part
    file.finish()
    return Found(config, ours, common.stated(settings, "n_heads") is not None)
