"""Wraps any torch module as a model that the analyses can study, using torch's forward hooks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from models import wrap_checks
from models.base import SequenceModel, in_eval_mode
from models.exchange.tokens import Reading, is_compact, require_token, stated_start
from models.exchange.vocabulary import VocabularySource, read_vocabulary
from models.hooks import HookPoint
from models.outputs import is_precise
from models.tensor_files import digest
from othello import generate_games, to_xy
from othello.data.numberings import NUMBERINGS, numbering
from othello.data.vocabulary import IMPOSSIBLE, PAD_TOKEN, VOCAB_SIZE
from othello.engine.notation import CONTEXT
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
    mirror: bool = False,
    start_token: int | None = None,
    vocabulary: VocabularySource | None = None,
    trust_reading: bool = False,
) -> "WrappedModel":
    """Wrap `module` so that every analysis can study it. The module is not copied or changed.

    `module` takes tokens (B, T) to logits (B, T, V), or to an object with `.logits`. Layer L is
    the output of the submodule named `layers[L - 1]`, or the first item if that output is a tuple.
    `tokens` names the module's numbering of the moves. `untrained` is a copy of the module with
    its initial weights, for the untrained baseline. `rules` are the rules of its training games.

    `mirror` is for a module whose first player starts on d4 and e5. `start_token` is a token that
    it reads before the first move. `vocabulary` gives each square's token in place of a numbering,
    as a file, a dict or a list. A module that plays clearly better with others is refused, unless
    `trust_reading` is set.
    """
    wrap = partial(
        WrappedModel,
        layers=layers,
        tokens=tokens,
        rules=rules,
        mirror=mirror,
        start_token=start_token,
        vocabulary=vocabulary,
        trust_reading=trust_reading,
    )
    untrained_model = None if untrained is None else wrap(untrained)
    model = wrap(module, twin=untrained_model)
    require(
        untrained_model is None or digest(untrained_model.weights()) != digest(model.weights()),
        "untrained= has the module's own weights: copy it before training, or make a new one",
    )
    if not trust_reading:
        model._check_reading()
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
        *,
        mirror: bool = False,
        start_token: int | None = None,
        vocabulary: VocabularySource | None = None,
        trust_reading: bool = False,
    ) -> None:
        super().__init__(rules)
        require(
            isinstance(module, nn.Module), f"expected a torch module, not {type(module).__name__}"
        )
        self.module = module
        self.tokens = tokens
        self._untrained = [twin]  # in a list, so that its parameters are not counted as ours
        self._layer_names = [layers] if isinstance(layers, str) else list(layers)
        self._points: dict[str, HookPoint] = {}  # empty during the trial runs
        self._reading = self._make_reading(mirror, start_token, vocabulary)
        self._input_table = torch.from_numpy(self._reading.input_table())
        self._token_of_square = self._reading.token_of_square()
        self._n_starts = 0 if start_token is None else 1
        """The number of tokens that the module reads before the first move."""
        self._max_moves = CONTEXT
        """The most moves that the module is given. The rest of a 6 x 6 game is padding."""
        self._axes = self._find_axes(trust_reading)
        self._max_moves = self._find_max_moves()
        self._points = {name: HookPoint() for name in self._axes}
        self._check_layer_names()
        self.training = False

    def forward(self, tokens: Tensor) -> Tensor:
        hooked = [name for name, point in self._points.items() if point.is_hooked]
        through_point = partial(self._through_point, n_moves=tokens.shape[-1])
        return self._to_our_logits(self._run_module(tokens, hooked, through_point))

    @property
    def hook_points(self) -> dict[str, HookPoint]:
        return self._points

    @property
    def layers(self) -> range:
        return range(1, len(self._layer_names) + 1)

    @property
    def n_positions(self) -> int:
        return self._max_moves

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
            **self._reading.to_json(),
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

    def _make_reading(
        self, mirror: bool, start_token: int | None, vocabulary: VocabularySource | None
    ) -> Reading:
        rules = self.rules
        numbering(self.tokens)  # refuses an unknown name
        listed = None
        if vocabulary is not None:
            # "ours" is the default, and so says nothing of what a vocabulary's numbers mean.
            listed = read_vocabulary(
                vocabulary, rules, None if self.tokens == "ours" else self.tokens
            )
        n_tokens = VOCAB_SIZE
        if rules.board_size == 6 or start_token is not None:
            n_tokens = self._count_tokens() or n_tokens
        if start_token is not None:
            require_token(start_token, n_tokens, "start_token")
            start_token = int(start_token)
        reading = Reading(
            self.tokens,
            n_heads=0,  # the module knows its own
            mirror=bool(mirror),
            start_token=start_token,
            vocabulary=listed,
            rules=rules,
            is_compact=is_compact(rules, n_tokens),
        )
        require(
            reading.token_of_square().keys() >= set(rules.possible_moves),
            f"the numbering {self.tokens} has no centre squares, which games under {rules} play",
        )
        return reading

    def _count_tokens(self) -> int | None:
        """The size of the module's vocabulary, or None if a trial does not show it."""
        logits = self._try(torch.ones(1, _TRIAL_MOVES[0], dtype=torch.long, device=self.device))
        return logits.shape[-1] if torch.is_tensor(logits) and logits.ndim == 3 else None

    def _find_max_moves(self) -> int:
        """The most moves that the module takes. A 6 x 6 model often has 31 or 32 positions."""
        longest_game = self.rules.max_moves
        if longest_game > CONTEXT and not self._n_starts:
            return CONTEXT
        # On a GPU, a position that a module lacks ends the process. So its config is asked first.
        n_positions = self._module_config().get("n_positions") or CONTEXT + 1
        for n_moves in (CONTEXT, min(longest_game, CONTEXT), longest_game - 1):
            tokens = self._their_tokens(self._trial_tokens()[:1, :n_moves])
            if tokens.shape[1] <= n_positions and self._try(tokens) is not None:
                return n_moves
        after_start = ", after its start token" if self._n_starts else ""
        raise OthelloError(f"the module must take games of {longest_game - 1} moves{after_start}")

    def _module_config(self) -> dict[str, Any]:
        """The attributes of the module's `config`, as a Hugging Face model has one."""
        return getattr(getattr(self.module, "config", None), "__dict__", {})

    @torch.no_grad()
    def _check_reading(self) -> None:
        """Refuse a model of text, and a module whose tokens seem to be misread."""
        logits = self._run_module(self._trial_tokens()[:, : _TRIAL_MOVES[-1]])
        wrap_checks.require_moves(logits, self._reading)
        start = stated_start(self._module_config())
        wrap_checks.require_right_reading(
            lambda tokens: self._call(tokens.to(self.device)),
            logits.shape[-1],
            self._reading,
            start,
        )

    def _call(self, their_tokens: Tensor) -> Any:
        """What the module gives as logits, for its own tokens."""
        with in_eval_mode(self.module):
            output = self.module(their_tokens)
        if isinstance(output, Mapping) and "logits" in output:
            return output["logits"]
        return _first_item(getattr(output, "logits", output))

    @torch.no_grad()
    def _try(self, their_tokens: Tensor) -> Any:
        """`_call`, or None if the module refuses these tokens."""
        try:
            return self._call(their_tokens)
        except Exception:  # modules refuse in many ways: minGPT, for one, with an assertion
            return None

    def _their_tokens(self, tokens: Tensor) -> Tensor:
        """The module's input for our tokens (B, T): renumbered, and after any start token."""
        if self._max_moves < CONTEXT:
            require(
                self.rules.max_moves <= self.trained_under.max_moves,
                f"the module takes at most {self._max_moves} moves, too few under {self.rules}",
            )
            tokens = tokens[:, : self._max_moves]
        theirs = self._input_table.to(tokens.device)[tokens.long()]
        if self._reading.start_token is None:
            return theirs
        return nn.functional.pad(theirs, (1, 0), value=self._reading.start_token)

    def _by_move(self, values: Tensor, n_moves: int) -> Tensor:
        """Turn values (B, T, ...) at the module's positions into those at our `n_moves` moves.

        The start token's are dropped, and the moves that the module was not given get zeros.
        """
        values = values[:, self._n_starts :]
        n_missing = n_moves - values.shape[1]
        if n_missing <= 0:
            return values
        return torch.cat([values, values.new_zeros(len(values), n_missing, *values.shape[2:])], 1)

    def _run_module(
        self, tokens: Tensor, names: Iterable[str] = (), hook: Callable[..., Any] | None = None
    ) -> Tensor:
        """Run the module on our tokens, and return its logits (B, T, V) in its own numbering.

        `hook(name, submodule, inputs, output)` is a forward hook on each submodule in `names`.
        """
        their_tokens = self._their_tokens(tokens)
        with ExitStack() as attached:
            for name in names:
                assert hook is not None
                submodule = self.module.get_submodule(name)
                attached.enter_context(submodule.register_forward_hook(partial(hook, name)))
            try:
                logits = self._call(their_tokens)
            except (IndexError, RuntimeError) as error:
                # The hook points exist only once the trial runs in `_find_axes` have passed. The
                # module is then known to accept our tokens, so a RuntimeError has some other cause.
                passed_trial_runs = bool(self._points)
                if passed_trial_runs and isinstance(error, RuntimeError):
                    raise
                raise OthelloError(
                    f"the module refuses tokens {tuple(their_tokens.shape)} ({error}). It must "
                    f"take games of any length up to {self.trained_under.max_moves - 1}. "
                    f"{self._numbering_advice}"
                ) from error
        self._check_shape(logits, their_tokens)
        return self._by_move(logits, tokens.shape[1])

    def _check_shape(self, logits: Any, tokens: Tensor) -> None:
        is_tensor = torch.is_tensor(logits)
        description = tuple(logits.shape) if is_tensor else type(logits).__name__
        require(
            not is_tensor or tokens.shape[1] == 1 or logits.shape[:-1] not in _only_last(tokens),
            f"for tokens {tuple(tokens.shape)} the module gives {description}: the logits of the "
            "last position only, as nanoGPT does when it gets no targets. Wrap a small module "
            "whose forward returns every position's, such as gpt(tokens, tokens)[0].",
        )
        require(
            is_tensor and logits.ndim == 3 and logits.shape[:2] == tokens.shape,
            f"for tokens {tuple(tokens.shape)} the module gives {description}, not logits "
            "(B, T, V)",
        )
        n_logits = logits.shape[2]
        require(
            n_logits > max(self._token_of_square.values()),
            f"the module gives only {n_logits} logits. {self._numbering_advice}",
        )

    @property
    def _numbering_advice(self) -> str:
        last = max(self._token_of_square.values())
        if self._reading.vocabulary is not None:
            return f"In its vocabulary the last square is {last}."
        advice = (
            f"With tokens={self.tokens!r} the last square is {last}; "
            f"the numberings are {', '.join(NUMBERINGS)}."
        )
        if self.trained_under.board_size == 8:
            advice += " For a 6 x 6 board, pass rules=Rules(board_size=6)."
        return advice

    def _to_our_logits(self, logits: Tensor) -> Tensor:
        """Turn the module's logits (B, T, V) into logits (B, T, 65) over our tokens.

        The module's tokens that are not squares, such as a pass, together count as our padding.
        """
        logits = logits.float()
        our_tokens = [1 + square for square in self._token_of_square]
        their_tokens = list(self._token_of_square.values())
        ours = logits.new_full((*logits.shape[:2], VOCAB_SIZE), IMPOSSIBLE)
        ours[..., our_tokens] = logits[..., their_tokens].clamp(min=IMPOSSIBLE)
        is_square = torch.zeros(logits.shape[-1], dtype=torch.bool)
        is_square[their_tokens] = True
        ours[..., PAD_TOKEN] = logits[..., ~is_square].logsumexp(dim=-1).clamp(min=IMPOSSIBLE)
        return ours

    def _through_point(
        self, name: str, submodule: nn.Module, inputs: Any, output: Any, *, n_moves: int
    ) -> Any:
        """A forward hook that passes a submodule's output through its hook point as (B, T, ...)."""
        axes = self._axes[name]
        activations = _first_item(output).movedim(axes, (0, 1))
        edited = self._points[name](self._by_move(activations, n_moves)).to(activations.dtype)
        if self._n_starts:
            edited = torch.cat([activations[:, :1], edited], dim=1)
        edited = edited[:, : activations.shape[1]].movedim((0, 1), axes).contiguous()
        if torch.is_tensor(output):
            return edited
        items = [edited, *output[1:]]
        if hasattr(output, "_make"):  # a named tuple
            return output._make(items)
        return type(output)(items)

    def _trial_tokens(self) -> Tensor:
        """Our tokens (B, 59) for a few random games."""
        games = generate_games(_TRIAL_GAMES, rules=self.trained_under.components[0])
        return torch.from_numpy(to_xy(games)[0]).to(self.device)

    @torch.no_grad()
    def _find_axes(self, trust_reading: bool) -> dict[str, tuple[int, int]]:
        """The axes of games and of moves, for each submodule whose output has both.

        The module is run on the same games at two lengths: the axis that grows is the axis of
        moves. These trial runs also check that the module gives logits, is causal, and keeps games
        apart.
        """
        tokens = self._trial_tokens()
        n_short, n_long = _TRIAL_MOVES
        wrap_checks.require_logits(self._run_module(tokens[:, :n_long]), trust_reading)
        submodules = self._submodule_names()
        outputs: dict[str, list[Any]] = {name: [] for name in submodules}

        def record_output(name: str, submodule: nn.Module, inputs: Any, output: Any) -> None:
            outputs[name].append(_first_item(output))

        def probabilities(trial_tokens: Tensor, recorded: Sequence[str]) -> Tensor:
            logits = self._run_module(trial_tokens, recorded, record_output)
            return self._to_our_logits(logits).softmax(dim=-1)

        short = probabilities(tokens[:, :n_short], submodules)
        long = probabilities(tokens[:, :n_long], submodules)
        tolerance = _FLOAT32_CPU_TOLERANCE if is_precise(self.module) else _LOW_PRECISION_TOLERANCE
        require(
            _agree(probabilities(tokens[:, :n_short], ()), short, tolerance),
            "the module gives other logits each time that it runs, even in eval mode: does a call "
            "of dropout lack training=self.training?",
        )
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
            axes = _game_and_move_axes(outputs[name], self._n_starts)
            if axes is not None:
                axes_by_name[name] = axes
        return axes_by_name


def _first_item(output: Any) -> Any:
    """The first item of a tuple or list. Any other output is returned as it is."""
    if isinstance(output, tuple | list) and output:
        return output[0]
    return output


def _game_and_move_axes(outputs: list[Any], n_starts: int) -> tuple[int, int] | None:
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
    move_sizes = (_TRIAL_MOVES[0] + n_starts, _TRIAL_MOVES[1] + n_starts)
    if sizes.count(move_sizes) != 1 or game_sizes not in sizes:
        return None
    return sizes.index(game_sizes), sizes.index(move_sizes)


def _only_last(tokens: Tensor) -> tuple[tuple[int, ...], ...]:
    """The leading axes of logits that have one position for each game."""
    return (len(tokens),), (len(tokens), 1)


def _agree(short: Tensor, long: Tensor, tolerance: float) -> bool:
    """Whether two (B, T, ...) tensors are close at all the moves that `short` has."""
    n_moves = short.shape[1]
    return torch.allclose(short, long[:, :n_moves], rtol=tolerance, atol=1e-6)
