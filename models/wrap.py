"""Makes any torch module a model that the analyses can study, by ordinary forward hooks."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from models.base import SequenceModel, in_eval_mode
from models.hooks import HookPoint
from models.tensor_files import digest
from othello import generate_games, to_xy
from othello.data.numberings import NUMBERINGS, numbering
from othello.data.vocabulary import IMPOSSIBLE, VOCAB_SIZE
from othello.engine.rules import STANDARD, Rules
from othello.support.config import suggestion
from othello.support.errors import OthelloError, require

_TRIAL_GAMES, _TRIAL_MOVES = 3, (7, 13)


def wrap_model(
    module: nn.Module,
    layers: Sequence[str],
    *,
    tokens: str = "ours",
    untrained: nn.Module | None = None,
    rules: Rules = STANDARD,
) -> "WrappedModel":
    """`module` takes tokens (B, T) to logits (B, T, V), or to an object with `.logits`.

    Layer L is the output of the submodule named `layers[L - 1]`, or the first part of it if it is
    a tuple. `tokens` names the module's numbering of the moves, and `untrained` is a twin of it
    with its initial weights, for that control. `rules` are those of its games. The module is used
    as it is, and not copied.
    """
    twin = None if untrained is None else WrappedModel(untrained, layers, tokens, None, rules)
    model = WrappedModel(module, layers, tokens, twin, rules)
    require(
        twin is None or digest(twin.weights()) != digest(model.weights()),
        "untrained= has the module's own weights: copy it before training, or make a new one",
    )
    return model


class WrappedModel(SequenceModel):
    """Its hook points are the submodules that give one activation for each game and move. Hooks
    get those as (B, T, ...), whichever way round the submodule has them."""

    def __init__(
        self,
        module: nn.Module,
        layers: Sequence[str],
        tokens: str,
        twin: Self | None = None,
        rules: Rules = STANDARD,
    ) -> None:
        super().__init__(rules)
        require(
            isinstance(module, nn.Module), f"expected a torch module, not {type(module).__name__}"
        )
        self.module, self.tokens, self._twin = module, tokens, [twin]  # a list holds no parameters
        self._names = [layers] if isinstance(layers, str) else list(layers)
        self._numbering, self._points = numbering(tokens), dict[str, HookPoint]()
        require(
            set(rules.possible_moves) <= set(self._numbering.squares.tolist()),
            f"the numbering {tokens} has no centre squares, which games under {rules} play",
        )
        self._axes = self._find_axes()
        self._points = {name: HookPoint() for name in self._axes}
        known = [name for name, _ in module.named_modules() if name]
        require(self._names, f"name at least one layer, of {', '.join(self._points)}")
        for name in self._names:
            require(isinstance(name, str), f"layers are names, such as {known[:1]}, not modules")
            require(name in known, f"the module has no part {name!r}.{suggestion(name, known)}")
            require(
                name in self._points,
                f"{name!r} cannot be a layer: it must run once in a forward pass, and give floats "
                "with an axis of games and one of moves",
            )
        self.training = False

    def forward(self, tokens: Tensor) -> Tensor:
        hooked = [name for name, point in self._points.items() if point.is_hooked]
        return self._as_ours(self._run(tokens, hooked, self._through_point))

    @property
    def hook_points(self) -> dict[str, HookPoint]:
        return self._points

    @property
    def layers(self) -> range:
        return range(1, len(self._names) + 1)

    def layer_name(self, layer: int) -> str:
        return self._names[layer - 1]

    def untrained(self) -> Self | None:
        return None if self._twin[0] is None else self._twin[0].under(self.rules)

    def form(self) -> dict[str, Any]:
        name = f"wrapped {type(self.module).__name__}"
        facts = {"layers": self._names, "tokens": self.tokens, "n_parameters": self.n_parameters()}
        return {"architecture": name, "n_layers": len(self._names), **facts}

    def weights(self) -> dict[str, Tensor]:
        return {key: x for key, x in self.module.state_dict().items() if torch.is_tensor(x)}

    def _run(self, tokens: Tensor, names: Iterable[str], hook: Callable[..., Any]) -> Tensor:
        # Padding comes only after a game's end, where nothing is scored, so any token serves.
        theirs = torch.zeros(VOCAB_SIZE, dtype=torch.long)
        first, end = self._numbering.first, self._numbering.end
        theirs[1 + self._numbering.squares] = torch.arange(first, end)
        with in_eval_mode(self.module), ExitStack() as attached:
            for name in names:
                part = self.module.get_submodule(name)
                attached.enter_context(part.register_forward_hook(partial(hook, name)))
            try:
                output = self.module(theirs.to(tokens.device)[tokens.long()])
            except (IndexError, RuntimeError) as error:
                if self._points and isinstance(error, RuntimeError):  # it passed its trial
                    raise
                raise OthelloError(
                    f"the module refuses tokens {tuple(tokens.shape)} ({error}). It must take "
                    f"games of any length up to 59. {self._advice}"
                ) from error
        logits = _first(getattr(output, "logits", output))
        shape = tuple(logits.shape) if torch.is_tensor(logits) else type(logits).__name__
        require(
            len(shape) == 3 and shape[:2] == tuple(tokens.shape),
            f"for tokens {tuple(tokens.shape)} the module gives {shape}, not logits (B, T, V)",
        )
        require(logits.shape[2] >= end, f"the module gives only {shape[2]} logits. {self._advice}")
        return logits

    @property
    def _advice(self) -> str:
        return (
            f"With tokens={self.tokens!r} the last square is {self._numbering.end - 1}; "
            f"the numberings are {', '.join(NUMBERINGS)}."
        )

    def _as_ours(self, logits: Tensor) -> Tensor:
        """All its tokens that are no square, such as a pass, count as our padding."""
        first, end, logits = self._numbering.first, self._numbering.end, logits.float()
        ours = logits.new_full((*logits.shape[:2], VOCAB_SIZE), IMPOSSIBLE)
        ours[..., 1 + self._numbering.squares] = logits[..., first:end].clamp(min=IMPOSSIBLE)
        others = torch.cat([logits[..., :first], logits[..., end:]], dim=-1)
        ours[..., 0] = others.logsumexp(dim=-1).clamp(min=IMPOSSIBLE)
        return ours

    def _through_point(self, name: str, part: nn.Module, inputs: Any, output: Any) -> Any:
        x, axes = _first(output), self._axes[name]
        changed = self._points[name](x.movedim(axes, (0, 1))).movedim((0, 1), axes).to(x.dtype)
        if torch.is_tensor(output):
            return changed
        parts = [changed, *output[1:]]
        return output._make(parts) if hasattr(output, "_make") else type(output)(parts)

    @torch.no_grad()
    def _find_axes(self) -> dict[str, tuple[int, int]]:
        """Runs games and their openings. What grows with the games' length is the axis of moves."""
        x = torch.from_numpy(to_xy(generate_games(_TRIAL_GAMES, rules=self.rules))[0]).to(
            self.device
        )
        outputs: dict[str, list[Any]] = {
            name: [] for name, _ in self.module.named_modules() if name
        }

        def note(name: str, part: nn.Module, inputs: Any, output: Any) -> None:
            outputs[name].append(_first(output))

        short, long = (self._as_ours(self._run(x[:, :n], outputs, note)) for n in _TRIAL_MOVES)
        require(
            _agree(short.softmax(dim=-1), long.softmax(dim=-1), _tolerance(self.module)),
            "the module's output at a move depends on later moves, so it is told the answer: "
            "it needs a causal mask, and no bidirectional layer",
        )
        turned = self._as_ours(self._run(x[:, : _TRIAL_MOVES[0]].flip(0), (), note)).flip(0)
        require(
            _agree(turned.softmax(dim=-1), short.softmax(dim=-1), _tolerance(self.module)),
            "the module's output for a game depends on the other games in its batch: does a layer "
            "need batch_first=True?",
        )
        return {name: axes for name, found in outputs.items() if (axes := _axes_of(found))}


def _first(output: Any) -> Any:
    return output[0] if isinstance(output, tuple | list) and output else output


def _axes_of(outputs: list[Any]) -> tuple[int, int] | None:
    if len(outputs) != 2 or not all(torch.is_tensor(x) and x.is_floating_point() for x in outputs):
        return None
    sizes = list(zip(*(x.shape for x in outputs), strict=False))
    if sizes.count(_TRIAL_MOVES) != 1 or (_TRIAL_GAMES, _TRIAL_GAMES) not in sizes:
        return None
    return sizes.index((_TRIAL_GAMES, _TRIAL_GAMES)), sizes.index(_TRIAL_MOVES)


def _tolerance(module: nn.Module) -> float:
    is_coarse = any(x.dtype.itemsize < 4 or not x.is_cpu for x in module.parameters())
    return 0.1 if is_coarse else 2e-3


def _agree(short: Tensor, long: Tensor, tolerance: float) -> bool:
    return torch.allclose(short, long[:, : short.shape[1]], rtol=tolerance, atol=1e-6)
