"""The fused attention kernel, against torch's own attention."""

import pytest
import torch
import torch.nn.functional as F

from models.kernels.attention import fused_attention
from othello import OthelloError, generate_games, to_xy
from tests.helpers import scrambled

pytestmark = pytest.mark.xdist_group("attention")  # one process compiles the kernels


def reference(q, k, v):
    by_head = (each.double().transpose(1, 2) for each in (q, k, v))
    return F.scaled_dot_product_attention(*by_head, is_causal=True).transpose(1, 2).float()


@pytest.mark.parametrize("length", [1, 3, 16, 17, 48, 59])
@pytest.mark.parametrize(("width", "size"), [(16, 1.0), (16, 6.0), (48, 1.0)])
def test_values_and_gradients(length, width, size):
    generator = torch.Generator().manual_seed(length)
    q, k, v, dz = torch.randn(4, 3, 2, length, width, generator=generator).transpose(2, 3)
    inputs = [each.requires_grad_() for each in (size * q, size * k, v.clone())]
    ours, theirs = fused_attention(*inputs), reference(*inputs)
    torch.testing.assert_close(
        (ours, *torch.autograd.grad(ours, inputs, dz)),
        (theirs, *torch.autograd.grad(theirs, inputs, dz)),
        atol=2e-5 * size**2,
        rtol=1e-5,
    )


@pytest.mark.parametrize(("length", "width"), [(5, 16), (59, 32)])
def test_bfloat16_is_the_float32_result_rounded_as_torch_rounds(length, width):
    generator = torch.Generator().manual_seed(length)
    *inputs, dz = torch.randn(4, 3, length, 2, width, generator=generator).bfloat16()
    results = []
    for dtype in (torch.bfloat16, torch.float32):
        q, k, v = (each.detach().to(dtype).requires_grad_() for each in inputs)
        z = fused_attention(q, k, v)
        results.append([z, *torch.autograd.grad(z, (q, k, v), dz.to(dtype))])
    rounded = [each.bfloat16() for each in results[1]]
    torch.testing.assert_close(results[0], rounded, atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_nan_spreads_so_that_training_notices(dtype):
    q, k, v = torch.ones(3, 1, 9, 1, 16, dtype=dtype)
    q[0, 4, 0, 0] = torch.nan
    assert fused_attention(q, k, v)[0, 4].isnan().all()


def test_shapes_that_the_kernel_would_overrun_are_refused():
    for shapes in ([(1, 70, 1, 16)] * 3, [(1, 9, 1, 8)] * 3, [(1, 9, 1, 16), *[(1, 8, 1, 16)] * 2]):
        with pytest.raises(OthelloError, match="fused attention takes"):
            fused_attention(*map(torch.zeros, shapes))


def test_a_fused_model_is_the_same_model_and_its_pattern_still_takes_hooks():
    model, x = scrambled(d_model=32), torch.from_numpy(to_xy(generate_games(3))[0])
    plain = model(x)
    for block in model.blocks:
        block.attn.fused = True
    with torch.profiler.profile() as profile:
        torch.testing.assert_close(model(x), plain, atol=1e-4, rtol=1e-5)
    assert "othello::attention" in {event.name for event in profile.events()}
    assert model.run_with_cache(x)[1]["blocks.0.attn.hook_pattern"].shape == (3, 2, 59, 59)
