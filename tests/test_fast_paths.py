"""On every fast path, torch's own hooks and higher derivatives work or raise."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.autograd.functional import hvp, jvp
from torch.nn.modules import module as torch_module

from models import sample_games
from models.kernels.pool import fused_pool
from models.kernels.scan import fused_scan
from models.last_move import LastMove
from othello import OthelloError, generate_games, to_array, to_xy
from tests.helpers import random, scrambled

X = torch.from_numpy(to_xy(generate_games(2, seed=6))[0])[:, :6]
FUSED = ["latch", "mamba", "stick_gpt", "transformer"]


def fused(architecture):
    model = scrambled(architecture=architecture, d_model=32, n_layers=1, n_head_detectors=2)
    if architecture == "transformer":
        model.blocks[0].attn.fused = True
    return model


def forward_mode(function, x, direction):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, direction))).tangent


DERIVATIVES = {
    "jvp": lambda f, x, v: jvp(f, x, v)[1],
    "hvp": lambda f, x, v: hvp(f, x, v)[1],
    "forward mode": forward_mode,
    "func.jvp": lambda f, x, v: torch.func.jvp(f, (x,), (v,))[1],
    "func.hvp": lambda f, x, v: torch.func.jvp(torch.func.grad(f), (x,), (v,))[1],
    "func.vmap": lambda f, x, v: torch.func.vmap(torch.func.grad(f))(torch.stack([x, v])),
}


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
@pytest.mark.parametrize("architecture", FUSED)
def test_higher_derivatives_are_those_of_the_plain_form(architecture):
    def logit_of(model):
        return lambda x: model.unembed(model.blocks(x, X))[:, -1, 20].sum()

    fast, plain = logit_of(fused(architecture)), logit_of(fused(architecture).double())
    x, direction = (each.detach() for each in random((2, 6, 32), (2, 6, 32)))
    for name, derivative in DERIVATIVES.items():
        expected = derivative(plain, x.double(), direction.double()).float()
        assert expected.abs().max() > 1e-3, name
        torch.testing.assert_close(derivative(fast, x, direction), expected, atol=1e-4, rtol=1e-3)


def test_a_reformer_in_training_mode_refuses_a_second_derivative():
    blocks = scrambled(architecture="reformer").blocks.train()
    x, direction = (each.detach() for each in random((1, 6, 16), (1, 6, 16)))
    with pytest.raises(OthelloError, match=r"call model\.eval"):
        jvp(blocks, x, direction)


def attach(kind, point):
    """Square a module's output with one of torch's own kinds of hook. Returns the handle."""

    def square_output(module, inputs, output):
        return output**2 if module is point else None

    def square_input(module, inputs):
        return inputs[0] ** 2 if module is point else None

    return {
        "forward": lambda: point.register_forward_hook(square_output),
        "pre": lambda: point.register_forward_pre_hook(square_input),
        "global": lambda: torch_module.register_module_forward_hook(square_output),
        "global pre": lambda: torch_module.register_module_forward_pre_hook(square_input),
    }[kind]()


@pytest.mark.parametrize("architecture", FUSED)
@pytest.mark.parametrize("kind", ["forward", "pre", "global", "global pre"])
def test_torchs_forward_hooks_edit_as_ours_do_at_every_hook_point(architecture, kind):
    model = fused(architecture)
    for name, point in model.hook_points.items():
        expected = model.run_with_hooks(X, [(name, lambda x, hook: x**2)])
        assert not torch.allclose(expected, model(X), atol=1e-4, rtol=0), name
        with attach(kind, point):
            torch.testing.assert_close(model(X), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("architecture", FUSED)
def test_torchs_backward_hooks_get_the_gradient_or_are_refused(architecture):
    model = fused(architecture)
    for name, point in model.hook_points.items():
        seen = []
        ours = [(name, lambda gradient, hook, seen=seen: seen.append(gradient))]
        model.run_with_hooks(X, bwd_hooks=ours)[..., 20].sum().backward()
        with point.register_full_backward_hook(lambda _, dx, dy, seen=seen: seen.append(dy[0])):
            if ".latch." in name:
                with pytest.raises(OthelloError, match="bwd_hooks"):
                    model(X)
                continue
            model(X)[..., 20].sum().backward()
        torch.testing.assert_close(*seen, atol=1e-4, rtol=1e-3)


def test_a_hook_in_a_recurrence_cannot_wait_for_its_copys_gradient():
    model = fused("latch")
    model.blocks[0].latch.hook_gate.register_forward_hook(lambda _, x, y: y.retain_grad())
    with pytest.raises(OthelloError, match="bwd_hooks"):
        model(X)


@pytest.mark.parametrize(
    ("architecture", "name"),
    [("latch", "head.detectors"), ("stick_gpt", "head.direct"), ("transformer", "blocks.0.attn")],
)
def test_no_shortcut_skips_a_hook_on_an_ordinary_module(architecture, name):
    model = fused(architecture)
    x, unhooked = model.to_tokens("f5d6c3"), sample_games(model, 2)
    before = model(x)[:, -1]
    with attach("forward", model.get_submodule(name)):
        after = model(x)[:, -1]
        assert model.has_hooks
        assert not torch.allclose(after, before, atol=1e-3, rtol=0)
        torch.testing.assert_close(LastMove(model, to_array(["f5d6c3"])).logits([0]), after)
        assert (sample_games(model, 2) != unhooked).any()


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 8), (64, 8), (64,)],
        [(2, 16), (70, 16), (70,)],
        [(2, 16), (128, 16), (64,)],
        [(2, 32), (64, 16), (64,)],
    ],
)
def test_the_pooling_refuses_shapes_that_it_would_overrun(shapes):
    with pytest.raises(OthelloError, match="fused pooling takes"):
        fused_pool(*map(torch.zeros, shapes))


@pytest.mark.parametrize("short", range(5))
def test_the_scan_refuses_shapes_that_it_would_overrun(short):
    inputs = [torch.zeros(shape) for shape in [(2, 5, 8), (2, 5, 8), (8, 3), (2, 5, 3), (2, 5, 3)]]
    for wrong in (inputs[short][1:], inputs[short][..., 1:], inputs[short].double()):
        with pytest.raises(OthelloError, match="fused scan takes"):
            fused_scan(*inputs[:short], wrong, *inputs[short + 1 :])
