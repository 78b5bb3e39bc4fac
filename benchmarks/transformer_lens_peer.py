"""One of our GPTs in TransformerLens, and that library's patching of its heads."""

import contextlib
import io
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models import LanguageModel
from models.checkpoint import store_model
from models.exchange import files
from models.exchange.convert import export_model
from models.runs import Run
from othello.data.vocabulary import to_li_tokens
from othello.engine.notation import PAD
from othello.support.storage import read_json


def as_transformer_lens(model: LanguageModel) -> Any:
    """The model, as `convert_model.py export` writes it."""
    from transformer_lens.config import TransformerBridgeConfig
    from transformer_lens.model_bridge import TransformerBridge
    from transformer_lens.utilities.tl_checkpoint_conversion import convert_tl_checkpoint

    with tempfile.TemporaryDirectory() as folder:
        run, exported = Run(Path(folder, "run")), Path(folder, "exported")
        store_model(model, run)
        export_model(run, "transformer_lens", exported)
        state = torch.load(exported / files.WEIGHTS, weights_only=True)
        config = TransformerBridgeConfig(**read_json(exported / files.CONFIG))
    bridge = TransformerBridge.boot_native(config, device="cpu")
    bridge.load_state_dict(convert_tl_checkpoint(state, config), strict=True)
    return bridge.eval()


@torch.no_grad()
def patch_heads(peer: Any, games: np.ndarray, other_games: np.ndarray, move: int) -> Tensor:
    """(layers, heads): the mean rise in a move's last logit, with each head from `games`."""
    from transformer_lens.patching import get_act_patch_attn_head_out_all_pos

    n_moves = int((games[0] != PAD).sum())
    tokens, other_tokens = (
        torch.from_numpy(to_li_tokens(each)[:, :n_moves]).long() for each in (games, other_games)
    )
    column = int(to_li_tokens(np.array([[move]]))[0, 0])

    def logit(logits: Tensor) -> Tensor:
        return logits[:, -1, column].mean()

    _, cache = peer.run_with_cache(tokens, names_filter=lambda name: name.endswith("hook_z"))
    with contextlib.redirect_stderr(io.StringIO()):  # its progress bar
        patched = get_act_patch_attn_head_out_all_pos(peer, other_tokens, cache, logit)
    return patched - logit(peer(other_tokens))
