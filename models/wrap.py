"""Wraps any torch module as a model that the analyses can study, using torch's forward hooks."""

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
from othello.data.vocabulary import IMPOSSIBLE, PAD_TOKEN, VOCAB_SIZE
from othello.engine.rules import STANDARD, Rules
from othello.support.config import suggestion
from othello.support.errors import OthelloError, require

# A module is tried on a few games, cut to two lengths, to find its axes and to check its output.
_TRIAL_GAMES = 3
_TRIAL_MOVES = (7, 13)

# Relative tolerances for probabilities that should be equal.
_FLOAT32_CPU_TOLERANCE = 2e-3
_LOW_PRECISION_TOLERANCE = 0.1


def wrap_model(
    module: nn.Module,
    layers: Sequence[str],
    *,
    tokens: str = "ours",
    untrained: nn.Module | None = None,
    rules: Rules = STANDARD,
) -> "WrappedModel":
    """Wrap `module` so that every analysis can study it. The module is not copied or changed.

    `module` takes tokens (B, T) to logits (B, T, V), or to an object with `.logits`. Layer L is
    the output of the submodule named `layers[L - 1]`, or the first item if that output is a tuple.
    `tokens` names the module's numbering of the moves. `untrained` is a copy of the module with
    its initial weights, for the untrained baseline. `rules` are the rules of its training games.
    """
    if untrained is None:
        return WrappedModel(module, layers, tokens, None, rules)
    untrained_model = WrappedModel(untrained, layers, tokens, None, rules)
    model = WrappedModel(module, layers, tokens, untrained_model, rules)
    require(
        digest(untrained_model.weights()) != digest(model.weights()),
        "untrained= has the module's own weights: copy it before training, or make a new one",
    )
    return model


class WrappedModel(SequenceModel):
    """A user's module as a `SequenceModel`. Make one with `wrap_model`.

    Its hook points are the submodules that give one activation for each game and move. Hooks always
    get the activations as (B, T, ...), even if the submodule orders its axes differently. `twin` is
    the wrapped untrained model, if there is one.
    """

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
        self.module = module
        self.tokens = tokens
        self._untrained = [twin]  # in a list, so that its parameters are not counted as ours
        self._layer_names = [layers] if isinstance(layers, str) else list(layers)
        self._numbering = numbering(tokens)
        require(
            set(rules.possible_moves) <= set(self._numbering.squares.tolist()),
            f"the numbering {tokens} has no centre squares, which games under {rules} play",
        )
        self._points: dict[str, HookPoint] = {}  # empty during the trial runs
        self._axes = self._find_axes()
        self._points = {name: HookPoint() for name in self._axes}
        self._check_layer_names()
        self.training = False

    def forward(self, tokens: Tensor) -> Tensor:
        hooked = [name for name, point in self._points.items() if point.is_hooked]
        return self._to_our_logits(self._run_module(tokens, hooked, self._through_point))

    @property
    def hook_points(self) -> dict[str, HookPoint]:
        return self._points

    @property
    def layers(self) -> range:
        return range(1, len(self._layer_names) + 1)

    def layer_name(self, layer: int) -> str:
        return self._layer_names[layer - 1]

    def untrained(self) -> Self | None:
        untrained_model = self._untrained[0]
        if untrained_model is None:
            return None
        return untrained_model.under(self.rules)

    def form(self) -> dict[str, Any]:
        """A summary that stands in for a config in `run.json`. It cannot rebuild the module."""
        return {
            "architecture": f"wrapped {type(self.module).__name__}",
            "n_layers": len(self._layer_names),
            "layers": self._layer_names,
            "tokens": self.tokens,
            "n_parameters": self.n_parameters(),
        }

    def weights(self) -> dict[str, Tensor]:
        state = self.module.state_dict()
        return {key: value for key, value in state.items() if torch.is_tensor(value)}

    def _submodule_names(self) -> list[str]:
        return [name for name, _ in self.module.named_modules() if name]

    def _check_layer_names(self) -> None:
        require(self._layer_names, f"name at least one layer, of {', '.join(self._points)}")
        known = self._submodule_names()
        for name in self._layer_names:
            require(isinstance(name, str), f"layers are names, such as {known[:1]}, not modules")
            require(name in known, f"the module has no part {name!r}.{suggestion(name, known)}")
            require(
                name in self._points,
                f"{name!r} cannot be a layer: it must run once in a forward pass, and give floats "
                "with an axis of games and one of moves",
            )

    def _run_module(self, tokens: Tensor, names: Iterable[str], hook: Callable[..., Any]) -> Tensor:
        """Run the module on our tokens, and return its logits (B, T, V) in its own numbering.

        `hook(name, submodule, inputs, output)` is a forward hook on each submodule in `names`.
        """
        their_token_of = self._token_table()
        with in_eval_mode(self.module), ExitStack() as attached:
            for name in names:
                submodule = self.module.get_submodule(name)
                attached.enter_context(submodule.register_forward_hook(partial(hook, name)))
            try:
                their_tokens = their_token_of.to(tokens.device)[tokens.long()]
                output = self.module(their_tokens)
            except (IndexError, RuntimeError) as error:
                # The hook points exist only once the trial runs in `_find_axes` have passed. The
                # module is then known to accept our tokens, so a RuntimeError has some other cause.
                passed_trial_runs = bool(self._points)
                if passed_trial_runs and isinstance(error, RuntimeError):
                    raise
                raise OthelloError(
                    f"the module refuses tokens {tuple(tokens.shape)} ({error}). It must take "
                    f"games of any length up to 59. {self._numbering_advice}"
                ) from error
        logits = _first_item(getattr(output, "logits", output))
        self._check_logits(logits, tokens)
        return logits

    def _token_table(self) -> Tensor:
        """(65,): the module's token for each of ours."""
        # Our token 0 is padding, and our token for a square is the square's number plus 1. Padding
        # maps to the module's token 0, whatever that means to the module: padding comes only after
        # a game's end, where nothing is scored.
        table = torch.zeros(VOCAB_SIZE, dtype=torch.long)
        theirs = self._numbering
        table[1 + theirs.squares] = torch.arange(theirs.first, theirs.end)
        return table

    def _check_logits(self, logits: Any, tokens: Tensor) -> None:
        is_tensor = torch.is_tensor(logits)
        description = tuple(logits.shape) if is_tensor else type(logits).__name__
        require(
            is_tensor and logits.ndim == 3 and logits.shape[:2] == tokens.shape,
            f"for tokens {tuple(tokens.shape)} the module gives {description}, not logits "
            "(B, T, V)",
        )
        n_logits = logits.shape[2]
        require(
            n_logits >= self._numbering.end,
            f"the module gives only {n_logits} logits. {self._numbering_advice}",
        )

    @property
    def _numbering_advice(self) -> str:
        return (
            f"With tokens={self.tokens!r} the last square is {self._numbering.end - 1}; "
            f"the numberings are {', '.join(NUMBERINGS)}."
        )

    def _to_our_logits(self, logits: Tensor) -> Tensor:
        """Turn the module's logits (B, T, V) into logits (B, T, 65) over our tokens.

        The module's tokens that are not squares, such as a pass, together count as our padding.
        """
        logits = logits.float()
        first, end = self._numbering.first, self._numbering.end
        ours = logits.new_full((*logits.shape[:2], VOCAB_SIZE), IMPOSSIBLE)
        ours[..., 1 + self._numbering.squares] = logits[..., first:end].clamp(min=IMPOSSIBLE)
        not_squares = torch.cat([logits[..., :first], logits[..., end:]], dim=-1)
        ours[..., PAD_TOKEN] = not_squares.logsumexp(dim=-1).clamp(min=IMPOSSIBLE)
        return ours

    def _through_point(self, name: str, submodule: nn.Module, inputs: Any, output: Any) -> Any:
        """A forward hook that passes a submodule's output through its hook point as (B, T, ...)."""
        activations = _first_item(output)
        axes = self._axes[name]
        edited = self._points[name](activations.movedim(axes, (0, 1)))
        edited = edited.movedim((0, 1), axes).to(activations.dtype)
        if torch.is_tensor(output):
            return edited
        items = [edited, *output[1:]]
        if hasattr(output, "_make"):  # a named tuple
            return output._make(items)
        return type(output)(items)

    @torch.no_grad()
    def _find_axes(self) -> dict[str, tuple[int, int]]:
        """The axes of games and of moves, for each submodule whose output has both.

        The module is run on the same games at two lengths: the axis that grows is the axis of
        moves. These trial runs also check that the module is causal, and keeps games apart.
        """
        games = generate_games(_TRIAL_GAMES, rules=self.rules)
        tokens = torch.from_numpy(to_xy(games)[0]).to(self.device)
        submodules = self._submodule_names()
        outputs: dict[str, list[Any]] = {name: [] for name in submodules}

        def record_output(name: str, submodule: nn.Module, inputs: Any, output: Any) -> None:
            outputs[name].append(_first_item(output))

        def probabilities(trial_tokens: Tensor, recorded: Sequence[str]) -> Tensor:
            logits = self._run_module(trial_tokens, recorded, record_output)
            return self._to_our_logits(logits).softmax(dim=-1)

        n_short, n_long = _TRIAL_MOVES
        short = probabilities(tokens[:, :n_short], submodules)
        long = probabilities(tokens[:, :n_long], submodules)
        tolerance = _tolerance(self.module)
        require(
            _agree(short, long, tolerance),
            "the module's output at a move depends on later moves, so it is told the answer: "
            "it needs a causal mask, and no bidirectional layer",
        )
        with_batch_reversed = probabilities(tokens[:, :n_short].flip(0), ()).flip(0)
        require(
            _agree(with_batch_reversed, short, tolerance),
            "the module's output for a game depends on the other games in its batch: does a layer "
            "need batch_first=True?",
        )

        axes_by_name = {}
        for name in submodules:
            axes = _game_and_move_axes(outputs[name])
            if axes is not None:
                axes_by_name[name] = axes
        return axes_by_name


def _first_item(output: Any) -> Any:
    """The first item of a tuple or list. Any other output is returned as it is."""
    if isinstance(output, tuple | list) and output:
        return output[0]
    return output


def _game_and_move_axes(outputs: list[Any]) -> tuple[int, int] | None:
    """The axes of games and of moves in a submodule's outputs from the short and the long trial.

    None if the submodule did not give one tensor of floats with both axes in each trial.
    """
    if len(outputs) != len(_TRIAL_MOVES):
        return None
    if not all(torch.is_tensor(output) and output.is_floating_point() for output in outputs):
        return None
    short, long = outputs
    sizes = list(zip(short.shape, long.shape, strict=False))  # each axis's size in the two trials
    game_sizes = (_TRIAL_GAMES, _TRIAL_GAMES)
    if sizes.count(_TRIAL_MOVES) != 1 or game_sizes not in sizes:
        return None
    return sizes.index(game_sizes), sizes.index(_TRIAL_MOVES)


def _tolerance(module: nn.Module) -> float:
    """The relative tolerance for the trials. Half precision and accelerators round more."""
    for parameter in module.parameters():
        if parameter.dtype.itemsize < torch.float32.itemsize or not parameter.is_cpu:
            return _LOW_PRECISION_TOLERANCE
    return _FLOAT32_CPU_TOLERANCE


def _agree(short: Tensor, long: Tensor, tolerance: float) -> bool:
    """Whether two (B, T, ...) tensors are close at all the moves that `short` has."""
    n_moves = short.shape[1]
    return torch.allclose(short, long[:, :n_moves], rtol=tolerance, atol=1e-6)
