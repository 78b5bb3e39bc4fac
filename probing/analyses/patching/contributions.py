"""What each part of a model adds to a probe's score, or to a move's logit."""

import torch
from torch import Tensor, nn

from models.base import SequenceModel, in_eval_mode
from models.layers.layer import Layer
from models.layers.norm import EPSILON
from models.lm import LanguageModel
from othello.support.errors import require
from probing.probes import Probe


@torch.no_grad()
def residual_parts(
    model: SequenceModel, tokens: Tensor, layer: int | None = None
) -> dict[str, Tensor]:
    """What adds up to a layer, by default the last: "embeddings", then "attn 1", "mlp 1" and so
    on. Each is (B, T, D)."""
    blocks = model.blocks if isinstance(model, LanguageModel) else [model]
    added = [block.additions() if isinstance(block, Layer) else {} for block in blocks]
    require(torch.is_tensor(tokens), "give tokens, from model.to_tokens")
    require(
        all(added),
        f"a {model.form()['architecture']} has no known residual stream that its parts add to, "
        "so it has no contributions. Patching works on it.",
    )
    layer = len(added) if layer is None else layer
    first, last = model.point(0), model.point(layer)
    points = {
        f"{hook.removeprefix('hook_').removesuffix('_out')} {i}": (model.point(i, hook), channels)
        for i, each in enumerate(added[:layer], start=1)
        for hook, channels in each.items()
    }
    with in_eval_mode(model):
        _, cache = model.run_with_cache(tokens, [first, last, *(x for x, _ in points.values())])
    parts = {"embeddings": cache[first]}
    for name, (point, channels) in points.items():
        parts[name] = torch.zeros_like(cache[first])
        parts[name][..., channels] = cache[point]
    require(
        (sum(parts.values()) - cache[last]).norm() <= 1e-2 * cache[last].norm(),
        "the parts do not add up to the layer: a hook edits the stream between them",
    )
    return parts


@torch.no_grad()
def probe_contributions(
    model: SequenceModel, tokens: Tensor, probe: Probe, layer: int
) -> dict[str, Tensor]:
    """Each part's share of a linear probe's scores on its layer, (B, T, outputs, classes).
    With the "bias", they add up to those scores."""
    require(probe.hidden is None, "an MLP probe's score is no sum of parts: use a linear probe")
    parts = residual_parts(model, tokens, layer)
    width = parts["embeddings"].shape[-1]
    require(
        probe.width == width, f"the probe reads {probe.width} channels, and a layer has {width}"
    )
    shares = {x: torch.tensordot(part, probe.weight.to(part), 1) for x, part in parts.items()}
    return shares | {"bias": probe.bias.to(tokens.device).expand_as(shares["embeddings"]).clone()}


@torch.no_grad()
def logit_contributions(model: SequenceModel, tokens: Tensor) -> dict[str, Tensor]:
    """Each part's direct share of the logits, by square, (B, T, 64). With the "bias", they add up
    to `logits[..., 1:]`. The final norm's scale is held at that of the whole stream. A square that
    the model can never play is NaN."""
    parts = residual_parts(model, tokens)
    assert isinstance(model, LanguageModel)
    norm = model.ln_final
    require(
        isinstance(norm, nn.RMSNorm | nn.LayerNorm) and isinstance(model.head, nn.Linear),
        "this model's logits are no sum of parts: that needs a norm and a linear head",
    )
    if isinstance(norm, nn.LayerNorm):
        parts = {name: x - x.mean(dim=-1, keepdim=True) for name, x in parts.items()}
    whole = torch.stack([*parts.values()]).sum(dim=0)
    scale = (whole.square().mean(dim=-1, keepdim=True) + EPSILON).rsqrt()
    scale = scale * dict(norm.named_parameters()).get("weight", 1)
    shares = {name: (x * scale) @ model.head.weight.T for name, x in parts.items()}
    shares["bias"] = model.unembed(torch.zeros_like(whole))
    return {
        name: x.masked_fill(model.is_impossible, torch.nan)[..., 1:] for name, x in shares.items()
    }
