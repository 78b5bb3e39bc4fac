"""The baseline: the recipe of alxndrTL's othello_mamba, at laptop size.

4 blocks of width 128 with 4 heads, RMSNorm, SwiGLU at 4x, tied embeddings and init 0.02; batches of
256; AdamW (0.9, 0.95) at 1e-3 with 100 warm-up steps and a cosine to 4e-5; decay 0.1; clipping at
1; float32, eager.
"""

import math
import time

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models import LanguageModel, ModelConfig
from models.hooks import HookPoint
from models.layers.block import Stack
from models.losses import next_move_loss
from models.training.data import to_device
from othello.data.batches import GameBatches

WIDTH, HEADS, LAYERS, BATCH = 128, 4, 4, 256
PEAK_LR, FINAL_LR, WARMUP_STEPS = 1e-3, 4e-5, 100


class BaselineBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hook_resid_pre, self.hook_resid_post = HookPoint(), HookPoint()
        self.ln1, self.ln2 = nn.RMSNorm(WIDTH, 1e-5), nn.RMSNorm(WIDTH, 1e-5)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH, False), nn.Linear(WIDTH, WIDTH, False)
        self.gate, self.up = nn.Linear(WIDTH, 4 * WIDTH, False), nn.Linear(WIDTH, 4 * WIDTH, False)
        self.down = nn.Linear(4 * WIDTH, WIDTH, False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.hook_resid_pre(x)
        q, k, v = self.qkv(self.ln1(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        z = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(z.transpose(1, 2).flatten(2))
        h = self.ln2(x)
        return self.hook_resid_post(x + self.down(F.silu(self.gate(h)) * self.up(h)))


def make_baseline(seed: int) -> LanguageModel:
    """The baseline's blocks in our model's shell, so that the same code scores and probes both."""
    torch.manual_seed(seed)
    model = LanguageModel(ModelConfig(d_model=WIDTH, n_layers=LAYERS, n_heads=HEADS))
    model.blocks = Stack(BaselineBlock() for _ in range(LAYERS))
    model.ln_final = nn.RMSNorm(WIDTH, 1e-5)
    model.head.weight = model.embed.weight
    for parameter in model.parameters():
        if parameter.ndim == 2:
            nn.init.normal_(parameter, std=0.02)
    return model


def train_baseline(model: LanguageModel, data: GameBatches, seconds: float) -> int:
    """Train for this long, with the cosine stretched to fit, and return the games seen."""
    matrices = [parameter for parameter in model.parameters() if parameter.ndim == 2]
    vectors = [parameter for parameter in model.parameters() if parameter.ndim == 1]
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": vectors, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95))
    began, warm_at, step = time.perf_counter(), 0.0, 0
    while (elapsed := time.perf_counter() - began) < seconds:
        if step < WARMUP_STEPS:
            lr, warm_at = PEAK_LR * (step + 1) / WARMUP_STEPS, elapsed
        else:
            cosine = (1 + math.cos(math.pi * (elapsed - warm_at) / (seconds - warm_at))) / 2
            lr = FINAL_LR + (PEAK_LR - FINAL_LR) * cosine
        for group in optimizer.param_groups:
            group["lr"] = lr
        batch = to_device(data.batch(step * BATCH + np.arange(BATCH)), model.device)
        total, count = next_move_loss(model, batch)
        (total / count).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        step += 1
    return step * BATCH
