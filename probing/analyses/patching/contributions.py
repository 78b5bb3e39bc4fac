"""Direct attribution: what each part of a model adds to a probe's score, or to a move's logit."""

from typing import Any

import torch
from torch import Tensor, nn

from models.base import SequenceModel, in_eval_mode
from models.layers.layer import Layer
from models.layers.norm import EPSILON
from models.lm import LanguageModel
from othello.support.errors import require
from probing.analyses.patching.patches import patchable
from probing.probes import Probe

_SUM_TOLERANCE = 1e-2
"""The largest relative error allowed between the sum of the parts and the residual stream."""


@torch.no_grad()
def residual_parts(
    model: SequenceModel, tokens: Tensor, layer: int | None = None, by_head: bool = False
) -> dict[str, Tensor]:
    """Split the residual stream at a layer, by default the last, into the parts that sum to it.

    `tokens` is (B, T). Returns a (B, T, D) tensor for "embeddings", "attn 1", "mlp 1" and so on.
    `by_head` splits "attn 1" into "attn 1 head 0" and so on, and "attn 1 bias" if it has one.
    """
    blocks = model.blocks if isinstance(model, LanguageModel) else [model]
    # For each block, the hooks whose outputs it adds to the stream, and the channels they go to.
    additions = [block.additions() if isinstance(block, Layer) else {} for block in blocks]
    require(torch.is_tensor(tokens), "give tokens, from model.to_tokens")
    require(
        all(additions),
        f"a {model.form()['architecture']} has no known residual stream that its parts add to, "
        "so it has no contributions. Use patching instead.",
    )
    if layer is None:
        layer = len(additions)
    embedding_point = model.point(0)
    layer_point = model.point(layer)

    points = {}
    channels = {}
    for number, block_additions in enumerate(additions[:layer], start=1):
        for hook, hook_channels in block_additions.items():
            kind = hook.removeprefix("hook_").removesuffix("_out")
            name = f"{kind} {number}"
            points[name] = model.point(number, hook)
            channels[name] = hook_channels
    head_points = patchable(model).get("head", {})
    require(head_points or not by_head, "this model has no attention heads to split by")
    names = [embedding_point, layer_point, *points.values()]
    if by_head:
        names += head_points.values()
    with in_eval_mode(model):
        _, cache = model.run_with_cache(tokens, names)

    embeddings = cache[embedding_point]
    parts = {"embeddings": embeddings}
    for name, point in points.items():
        outputs = {name: cache[point]}
        if by_head and name.startswith("attn "):
            number, _ = model.locate(point)
            outputs = _of_each_head(name, blocks[number - 1].attn, cache[head_points[number]])
        for part, output in outputs.items():
            parts[part] = torch.zeros_like(embeddings)
            parts[part][..., channels[name]] = output

    stream = cache[layer_point]
    error = (sum(parts.values()) - stream).norm()
    require(
        error <= _SUM_TOLERANCE * stream.norm(),
        "the parts do not add up to the layer: a hook edits the stream between them",
    )
    return parts


def _of_each_head(name: str, attention: Any, z: Tensor) -> dict[str, Tensor]:
    """What each head writes, (B, T, width), from the heads' weighted values `z`, (B, T, H, P)."""
    weights = attention.by_head(attention.out.weight)  # (width, H, P)
    written = torch.einsum("bthp,whp->hbtw", z, weights)
    outputs = {f"{name} head {head}": output for head, output in enumerate(written)}
    if attention.out.bias is not None:
        outputs[f"{name} bias"] = attention.out.bias.expand_as(written[0])
    return outputs


@torch.no_grad()
def probe_contributions(
    model: SequenceModel, tokens: Tensor, probe: Probe, layer: int, *, by_head: bool = False
) -> dict[str, Tensor]:
    """Each part's contribution to the scores of a linear probe that reads `layer`.

    Returns a (B, T, outputs, classes) tensor for each of the `residual_parts`, and for "bias".
    Together they sum to the probe's scores.
    """
    require(probe.hidden is None, "an MLP probe's score is not a sum of parts: use a linear probe")
    parts = residual_parts(model, tokens, layer, by_head)
    width = parts["embeddings"].shape[-1]
    require(
        probe.width == width, f"the probe reads {probe.width} channels, and a layer has {width}"
    )
    contributions = {
        name: torch.tensordot(part, probe.weight.to(part), 1) for name, part in parts.items()
    }
    bias = probe.bias.to(tokens.device)
    contributions["bias"] = bias.expand_as(contributions["embeddings"]).clone()
    return contributions


@torch.no_grad()
def logit_contributions(
    model: SequenceModel, tokens: Tensor, *, by_head: bool = False
) -> dict[str, Tensor]:
    """Each part's direct contribution to the logit of each square.

    Returns a (B, T, 64) tensor for each of the `residual_parts`, and for "bias". Together they sum
    to `logits[..., 1:]`. The final norm's scale is computed from the whole stream and held fixed.
    A square that the model can never play is NaN.
    """
    parts = residual_parts(model, tokens, by_head=by_head)
    assert isinstance(model, LanguageModel)
    norm = model.ln_final
    require(
        isinstance(norm, nn.RMSNorm | nn.LayerNorm) and isinstance(model.head, nn.Linear),
        "this model's logits are not a sum of parts: that needs a norm and a linear head",
    )
    if isinstance(norm, nn.LayerNorm):
        parts = {name: part - part.mean(dim=-1, keepdim=True) for name, part in parts.items()}

    stream = torch.stack(list(parts.values())).sum(dim=0)
    scale = (stream.square().mean(dim=-1, keepdim=True) + EPSILON).rsqrt()
    norm_parameters = dict(norm.named_parameters())
    if "weight" in norm_parameters:
        scale = scale * norm_parameters["weight"]

    contributions = {name: (part * scale) @ model.head.weight.T for name, part in parts.items()}
    contributions["bias"] = model.unembed(torch.zeros_like(stream))
    return {
        name: logits.masked_fill(model.is_impossible, torch.nan)[..., 1:]
        for name, logits in contributions.items()
    }
