"""Each fast path against a slow reference, or against a peer."""

import pytest
import torch
import torch.nn.functional as F
from mambapy.mamba import MambaBlock, MambaConfig

from models import LanguageModel, ModelConfig, OptimizerConfig
from models.kernels.scan import chunked_scan, fused_scan
from models.layers.block import Stack
from models.layers.mamba2 import matrix_scan
from models.training.muon import Muon
from models.training.optimizers import make_optimizers
from tests.helpers import scrambled

every_length = pytest.mark.parametrize("length", [1, 2, 59])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def sequential_scan(u, delta, A, B, C):
    """The recurrence as the paper writes it, in float64."""
    u, delta, A, B, C = (each.double() for each in (u, delta, A, B, C))
    h, ys = 0, []
    for t in range(u.shape[1]):
        decay = torch.einsum("be,en->ben", delta[:, t], A).exp()
        h = decay * h + torch.einsum("be,bn,be->ben", delta[:, t], B[:, t], u[:, t])
        ys.append(torch.einsum("ben,bn->be", h, C[:, t]))
    return torch.stack(ys, dim=1).float()


def assert_same_function(fast, slow, inputs):
    """The outputs agree, and so do the gradients of a random projection of them."""
    projection = torch.randn_like(fast)
    found, wanted = (
        [out, *torch.autograd.grad((out * projection).sum(), inputs)] for out in (fast, slow)
    )
    for one, other in zip(found, wanted, strict=True):
        torch.testing.assert_close(
            one, other, rtol=1e-4, atol=2e-5 * max(1, other.abs().max().item())
        )


def leaves(*tensors):
    return [tensor.requires_grad_() for tensor in tensors]


@every_length
@pytest.mark.parametrize("scan", [fused_scan, chunked_scan])
@pytest.mark.parametrize("step_size", [0.01, 1, 30])
def test_selective_scan(scan, length, step_size):
    u, B, C = torch.randn(5, length, 37), torch.randn(5, length, 3), torch.randn(5, length, 3)
    inputs = leaves(u, step_size * torch.rand_like(u), -8 * torch.rand(37, 3), B, C)
    assert_same_function(scan(*inputs), sequential_scan(*inputs), inputs)


def test_the_fused_scan_is_the_same_on_any_number_of_threads():
    inputs = leaves(
        torch.randn(9, 59, 8), torch.rand(9, 59, 8), -torch.rand(8, 4), *torch.randn(2, 9, 59, 4)
    )
    results, before = [], torch.get_num_threads()
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(torch.autograd.grad(fused_scan(*inputs).sum(), inputs))
    torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=0, atol=0)


@every_length
@pytest.mark.parametrize("step_size", [0.01, 1])
def test_mamba2s_matrix_scan(length, step_size):
    u, B, C = torch.randn(3, length, 2, 5), torch.randn(3, length, 4), torch.randn(3, length, 4)
    inputs = u, delta, A, B, C = leaves(
        u, step_size * torch.rand(3, length, 2), -4 * torch.rand(2), B, C
    )
    by_channel = delta.repeat_interleave(5, dim=-1), A.repeat_interleave(5)[:, None].expand(10, 4)
    assert_same_function(
        matrix_scan(*inputs).flatten(2), sequential_scan(u.flatten(2), *by_channel, B, C), inputs
    )


@every_length
def test_mamba_matches_mambapy(length):
    ours = scrambled(architecture="mamba", d_model=32).blocks[0].mamba
    theirs = MambaBlock(MambaConfig(d_model=32, n_layers=1))
    weights = {
        "in_proj.weight": torch.cat([ours.up.weight, ours.gate.weight]),
        "conv1d.weight": ours.convolution.weight.T[:, None],
        "conv1d.bias": ours.convolution.bias,
        "x_proj.weight": ours.select.weight,
        "dt_proj.weight": ours.dt_weight,
        "dt_proj.bias": ours.dt_bias,
        "A_log": ours.A_log,
        "D": ours.D,
        "out_proj.weight": ours.out.weight,
    }
    (x,) = leaves(torch.randn(3, length, 32))
    peer = torch.func.functional_call(theirs, weights, x, strict=True)
    assert_same_function(ours(x), peer, [x, *ours.parameters()])


@pytest.mark.parametrize("architecture", ["mamba", "mamba2", "jamba"])
@pytest.mark.parametrize(("init", "optimizer"), [("tuned", "muon"), ("gpt2", "adamw")])
def test_step_sizes_and_A_are_safe_from_init_and_decay(architecture, init, optimizer):
    model = LanguageModel(ModelConfig(architecture=architecture, d_model=32, init=init))
    mamba = model.blocks[0].mamba
    assert 0.00099 < F.softplus(mamba.dt_bias).min() < F.softplus(mamba.dt_bias).max() < 0.101
    assert 0.99 < mamba.A_log.exp().min() < mamba.A_log.exp().max() < 16.01
    before = {name: value.clone() for name, value in mamba.state_dict().items()}
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    for each in make_optimizers(model, OptimizerConfig(optimizer=optimizer, weight_decay=1)):
        each.step()
    decayed = {
        name for name, value in mamba.state_dict().items() if not torch.equal(value, before[name])
    }
    assert decayed | {"select.weight"} == {
        "up.weight",
        "gate.weight",
        "select.weight",
        "out.weight",
    }


@every_length
def test_attention_matches_torchs(length):
    attention, (x,) = scrambled(bias=True).blocks[0].attn, leaves(torch.randn(3, length, 16))
    q, k, v = (
        attention.by_head(f(x)).transpose(1, 2)
        for f in (attention.query, attention.key, attention.value)
    )
    z = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    assert_same_function(
        attention(x), attention.out(z.transpose(1, 2).flatten(2)), [x, *attention.parameters()]
    )


@every_length
def test_the_reversible_backward_pass_matches_autograd(length):
    blocks = scrambled(architecture="reformer", n_layers=3, norm="layer", bias=True).blocks.train()
    (x,) = leaves(torch.randn(3, length, 16))
    fast = blocks(x)
    for block in blocks:
        block.chunks = 1
    assert_same_function(fast, Stack.forward(blocks, x), [x, *blocks.parameters()])


def saved_numbers(**settings):
    """The size of the activations that a forward pass keeps for the backward one."""
    model, sizes = scrambled(**settings).train(), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), lambda x: x):
        model(torch.ones(4, 59, dtype=torch.long))
    return sizes


def test_the_reformers_memory_does_not_grow_with_depth():
    shallow, deep = (sum(saved_numbers(architecture="reformer", n_layers=n)) for n in (1, 6))
    assert shallow == deep < sum(saved_numbers(architecture="transformer", n_layers=1))


def test_mamba_keeps_no_states():
    assert max(saved_numbers(architecture="mamba")) < 4 * 59 * 32 * 16 / 4


def test_the_reformer_attends_to_itself_only_at_the_first_move():
    _, cache = scrambled(architecture="reformer").run_with_cache(torch.ones(1, 5, dtype=torch.long))
    assert cache["blocks.0.attn.hook_pattern"][0, 0].diagonal().tolist() == [1, 0, 0, 0, 0]


def test_muon_matches_torchs():
    starts = [torch.randn(shape) for shape in [(16, 16), (16, 48), (48, 16), (16, 48)]]
    ours, theirs = ([start.clone().requires_grad_() for start in starts] for _ in range(2))
    optimizers = Muon(ours, 0.02, 0.95, 0.1), torch.optim.Muon(theirs, 0.02, weight_decay=0.1)
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for start, one, other in zip(starts, ours, theirs, strict=True):
        assert (one - other).norm() < 0.04 * (other - start).norm()  # torch's works in bfloat16
