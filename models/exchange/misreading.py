"""Finds out whether another model has been misread, from how it plays on random games.

A wrong reading still gives a model that plays, only worse. So the chosen reading is compared with
the others that fit, and the model's mistakes are searched for the marks of a shuffled vocabulary.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.exchange.tokens import SMALL_BOARD, TEXT_SIZE, Reading, Vocabulary, is_compact
from othello import generate_games, replay, square_name, to_xy, unpack
from othello.data.numberings import NUMBERINGS
from othello.engine.rules import Rules

FIRST_GAME = 2**61
"""The index of the first game that is scored, far beyond the games of any data folder."""
TRAINED_LEGALITY = 0.35
"""Below this a model counts as untrained. One that knows nothing is legal about 14% of the time."""
_CERTAIN_LEGALITY = 0.995
"""A reading that reaches this legality is accepted without trying any other."""
_BATCH_SIZE = 16
_OPENING = 8
"""The number of first moves that count as the opening. A mirrored model errs most there."""

# The search for a rival reading, on the first moves of a few games.
_SEARCH_GAMES = 16
_SEARCH_MOVES = 24
_SEARCH_ROUNDS = 5
_SEARCH_STANDARD_ERRORS = 2
_SEARCH_MIN_GAIN = 0.005
_MIN_MASS = 1e-3
"""Added to the probability of a legal move, so that no one position decides the search."""
_MAX_SHIFT = 4
_MAX_START_TOKENS = 6

# A rival is clearly better if its lead exceeds both of the first two, or in the opening the third.
_MIN_STANDARD_ERRORS = 4
_MIN_SHARE_OF_MISTAKES = 0.05
_MIN_OPENING_LEAD = 0.15

# One assumption is clearly better than another if it lowers the loss by this much.
_MIN_LOSS_GAIN = 0.002
_LOSS_GAMES = 64
_MOST_CHANGED_MOVES = 0.05
"""Two readings are as good as one if they differ in under this share of the top moves."""
_TEMPERATURES = (0.5, 0.7, 1, 1.4, 2, 3, 5)

_MAX_RIM_SHARE = 0.05
"""A model of the 6 x 6 board gives less probability than this to the squares around it."""
_MAX_REPEATS = 0.3
"""A model has learnt not to repeat a move if it does so less than this share as often as chance."""
_SHUFFLED_LEGALITY = 0.28
"""A shuffled model is legal less often than this in the opening, where chance is about 10%."""
_MAX_REPEAT_MASS = 0.85
"""It has begun to learn that if it gives played squares less than this share of chance's mass."""
_EARLY_MOVES = 20
_MIN_PREFERENCE = 1.2
_MIN_AGREEMENT = 0.4
"""The least correlation, over squares, between being predicted early and being legal early. Any
model that has begun to learn is far above it, and a shuffled one is near 0."""
_MIN_SKILL = 0.55
"""A token predicts a square if its skill there is above this: see `_Play.skills`."""
_MIN_PREDICTIONS = 10
"""A skill is measured only if the probabilities that it rests on add up to this."""
_N_STRAYS_SHOWN = 4


@dataclass(frozen=True)
class Foreign:
    """Another toolkit's model, in its own tokens, with what is known of it."""

    run: Callable[[Tensor, Reading], Tensor]
    """`run(tokens, reading)` gives the logits (B, T, V) for its own tokens (B, T)."""
    n_tokens: int
    n_moves: int
    """The number of moves of each game to score. With a start token, it reads one token more."""
    head_counts: Sequence[int] = ()
    """The numbers of heads that it may have, if that is not known."""
    stated_start: int | None = None
    """The start token that its config names."""
    vocabulary: Vocabulary | None = None
    """A vocabulary that was found with it."""
    activations: Sequence[str] = ()
    """The other activations that its MLP may have, if that is not known."""
    assumes_heads: bool = False
    """Whether neither its file nor the user gives its number of heads."""


class Rival(NamedTuple):
    """A reading that plays clearly better than the chosen one, or that is as likely."""

    reading: Reading
    evidence: str
    """How well it plays under each, as the first words of a message."""
    is_better: bool = True


class Diagnosis(NamedTuple):
    """What is wrong with a reading. If nothing is, `rival` is None and `shuffled` is empty."""

    legality: float
    """How often the top move is legal."""
    rival: Rival | None = None
    shuffled: str = ""
    """The evidence that the vocabulary is shuffled, as a sentence."""


@dataclass(frozen=True)
class _Play:
    """A model's predictions on G games of T moves."""

    probabilities: np.ndarray
    """(G, T, 64): of each square, as a share of all the model's tokens."""
    legal: np.ndarray
    """(G, T, 64): whether a square is a legal move."""
    played: np.ndarray
    """(G, T, 64): whether a square has been played."""
    rules: Rules

    @property
    def is_scored(self) -> np.ndarray:
        """(G, T): whether a position has a next move."""
        return np.asarray(self.legal.any(axis=-1))

    def at_top_move(self, values: np.ndarray) -> np.ndarray:
        """Pick from `values` (G, T, 64) the top move's, (G, T). It is 0 where nothing is scored."""
        top = self.probabilities.argmax(axis=-1)[..., None]
        return np.take_along_axis(values, top, axis=-1)[..., 0] * self.is_scored

    def by_game(self, values: np.ndarray, n_moves: int | None = None) -> np.ndarray:
        """(G,): each game's sum of `values` (G, T), divided by the mean number of positions.

        The mean of the result is thus the mean over all positions, or over the first `n_moves`.
        """
        is_scored = self.is_scored[:, :n_moves]
        return (values[:, :n_moves] * is_scored).sum(axis=1) / is_scored.sum(axis=1).mean()

    def legality(self, n_moves: int | None = None) -> np.ndarray:
        """How often the top move is legal, `by_game`."""
        return self.by_game(self.at_top_move(self.legal), n_moves)

    def log_legal_mass(self) -> np.ndarray:
        """The log of the probability of a legal move, `by_game`. It is less noisy than legality."""
        mass = (self.probabilities * self.legal).sum(axis=-1)
        return self.by_game(np.log(mass + _MIN_MASS))

    def loss(self, temperature: float = 1) -> np.ndarray:
        """The expected loss on a random legal move, among the squares, `by_game`."""
        logits = np.log(self.probabilities + 1e-12) / temperature
        log_p = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
        return self.by_game(-(log_p * self.legal).sum(axis=-1) / self.legal.sum(axis=-1).clip(1))

    @property
    def avoids_repeats(self) -> bool:
        """Whether it has begun to learn not to repeat a token, which no misreading can hide."""
        usually_played = self.played.mean(axis=0)
        repeats = self.by_game((self.probabilities * self.played).sum(axis=-1))
        chance = self.by_game((self.probabilities * usually_played).sum(axis=-1))
        return bool(repeats.mean() < _MAX_REPEAT_MASS * chance.mean())

    @property
    def prefers_some_squares(self) -> bool:
        """Whether its early moves are far from even over the empty squares, as if it had learnt
        which are legal. A model that has not cannot be told from its own shuffle."""
        is_open = ~self.played[:, :_EARLY_MOVES][..., list(self.rules.possible_moves)]
        shares = (
            self.probabilities[:, :_EARLY_MOVES][..., list(self.rules.possible_moves)] * is_open
        )
        evenly = shares.sum(axis=-1) / is_open.sum(axis=-1)
        return bool(shares.max(axis=-1).mean() > _MIN_PREFERENCE * evenly.mean())

    @property
    def early_agreement(self) -> float:
        """See `_MIN_AGREEMENT`."""
        moves = list(self.rules.possible_moves)
        predicted = self.probabilities[:, :_EARLY_MOVES, moves].mean(axis=(0, 1))
        legal = self.legal[:, :_EARLY_MOVES, moves].mean(axis=(0, 1))
        return float(np.corrcoef(predicted, legal)[0, 1])

    @property
    def is_trained(self) -> bool:
        """Whether it plays well above chance, also in the opening, where few moves are legal."""
        return min(self.legality().mean(), self.legality(_OPENING).mean()) >= TRAINED_LEGALITY

    @property
    def suits_its_board(self) -> bool:
        """Whether it plays around the 6 x 6 board if, and only if, the rules have squares there."""
        on_rim = self.probabilities[..., ~SMALL_BOARD.on_board].sum(axis=-1)
        avoids_rim = self.by_game(on_rim).mean() < _MAX_RIM_SHARE
        return bool(avoids_rim == (self.rules.board_size == 6))

    def skills(self) -> np.ndarray:
        """(64, 64): how well each square's probability tells when each square is legal.

        It is measured where both are empty. 1 means that all the probability comes when the second
        square is legal, and 0 that no more does than would by chance, or that too little is known.
        """
        is_open = (~self.played & self.rules.on_board)[self.is_scored].astype(float)
        legal = self.legal[self.is_scored] * is_open
        weights = self.probabilities[self.is_scored] * is_open
        total_weights = weights.T @ is_open
        with np.errstate(divide="ignore", invalid="ignore"):
            precision = (weights.T @ legal) / total_weights
            chance = (is_open.T @ legal) / (is_open.T @ is_open)
            skills = (precision - chance) / (1 - chance)
        return np.where((total_weights > _MIN_PREDICTIONS) & (chance < 1), skills, 0)


def diagnose(model: Foreign, chosen: Reading, n_games: int) -> Diagnosis:
    """Score the `chosen` reading on random games, and look for signs that it is wrong."""
    play = _play(model, chosen, n_games, model.n_moves)
    legality = float(play.legality().mean())
    if legality < _CERTAIN_LEGALITY:
        best = _search(model, chosen)
        if best != chosen:
            evidence = _clear_lead(_play(model, best, n_games, model.n_moves), play)
            if evidence:
                return Diagnosis(legality, Rival(best, evidence))
        if shuffled := _signs_of_shuffling(play):
            return Diagnosis(legality, shuffled=shuffled)
    if play.is_trained or play.avoids_repeats:
        return Diagnosis(legality, _rival_by_loss(model, chosen, play))
    return Diagnosis(legality)


def legality_of(model: Foreign, reading: Reading, n_games: int) -> float:
    return float(_play(model, reading, n_games, model.n_moves).legality().mean())


def direction_advice(reading: Reading) -> str:
    """A table of numbers may have been read the wrong way round."""
    if reading.vocabulary is None:
        return ""
    return 'If its table goes from tokens to squares, put it under the key "itos". '


def is_of_text(model: Foreign, chosen: Reading) -> bool:
    """Whether it has a vocabulary of text's size, and a few games show no sign of Othello in it.

    This takes a second, where `diagnose` would take minutes over so many tokens.
    """
    if model.n_tokens <= TEXT_SIZE or chosen.vocabulary:
        return False
    for vocabulary in {None, model.vocabulary}:
        play = _play(model, chosen._replace(vocabulary=vocabulary), _SEARCH_GAMES, _SEARCH_MOVES)
        if play.is_trained or play.avoids_repeats:
            return False
    return True


def _rival_by_loss(model: Foreign, chosen: Reading, play: _Play) -> Rival | None:
    """Test what was only assumed. The wrong activation changes many top moves but few legal ones,
    so only the loss shows it."""
    rivals = [chosen._replace(activation=name) for name in model.activations]
    if model.assumes_heads and play.legality().mean() < _CERTAIN_LEGALITY:
        counts = (count for count in model.head_counts if count != chosen.n_heads)
        rivals += [chosen._replace(n_heads=count) for count in counts]
    if not rivals:
        return None
    plays = {each: _play(model, each, _LOSS_GAMES, model.n_moves) for each in (chosen, *rivals)}
    # A model of tournament games is too sure of itself in random ones, and any damage can lower its
    # loss there. So each reading is judged at its own best temperature.
    losses = {each: min(map(plays[each].loss, _TEMPERATURES), key=np.mean) for each in plays}

    def beats(one: Reading, other: Reading) -> bool:
        gain = losses[other] - losses[one]
        noise = _MIN_STANDARD_ERRORS * gain.std() / np.sqrt(len(gain))
        return bool(gain.mean() > max(noise, _MIN_LOSS_GAIN))

    def changes_moves(rival: Reading) -> bool:
        ours, theirs = (plays[each].probabilities.argmax(axis=-1) for each in (chosen, rival))
        return bool(plays[chosen].by_game(ours != theirs).mean() > _MOST_CHANGED_MOVES)

    for rival in sorted(rivals, key=lambda each: losses[each].mean()):
        as_read, otherwise = losses[chosen].mean(), losses[rival].mean()
        evidence = f"its loss is {as_read:.3f} as it was read, and {otherwise:.3f}"
        if beats(rival, chosen):
            return Rival(rival, evidence)
        if play.avoids_repeats and not beats(chosen, rival) and changes_moves(rival):
            return Rival(rival, evidence, is_better=False)
    return None


def changes(chosen: Reading, rival: Reading) -> dict[str, Any]:
    """The settings that turn one reading into the other. None or False means to leave one out.

    No setting gives a shift: a shifted rival needs a vocabulary too.
    """
    changed: dict[str, Any] = {}
    is_numbering = rival.vocabulary is None and not rival.shift
    if is_numbering and (rival.tokens != chosen.tokens or chosen.vocabulary is not None):
        changed["tokens"] = rival.tokens
    if rival.vocabulary != chosen.vocabulary:
        changed["vocabulary"] = rival.vocabulary.source if rival.vocabulary else None
    if rival.rules != chosen.rules:
        changed["board_size"] = rival.rules.board_size
    for name in ("n_heads", "mirror", "start_token", "activation"):
        if getattr(rival, name) != getattr(chosen, name):
            changed[name] = getattr(rival, name)
    return changed


def explain(chosen: Reading, rival: Reading) -> str:
    """What the rival assumes and the chosen reading does not, as a clause beginning with "if"."""
    changed = changes(chosen, rival)
    clauses = []
    if rival.shift or "tokens" in changed:
        token_of = rival._replace(mirror=False, transpose=False).token_of_square()
        first = min(token_of)
        clauses.append(
            f"{square_name(first)} is token {token_of[first]}, of {len(token_of)} squares in order"
        )
    elif "vocabulary" in changed:
        clauses.append("its tokens are shuffled as in the vocabulary beside it")
    if "board_size" in changed:
        clauses.append(f"the board is {rival.rules.board_size} x {rival.rules.board_size}")
    if "n_heads" in changed:
        clauses.append(f"it has {rival.n_heads} heads")
    if "activation" in changed:
        clauses.append(f"its MLP's activation is {rival.activation}")
    if "mirror" in changed and rival.mirror:
        clauses.append("its board is mirrored, with the first player on d4 and e5")
    elif "mirror" in changed:
        clauses.append("its board is not mirrored")
    if "start_token" in changed and rival.start_token is None:
        clauses.append("it has no start token")
    elif "start_token" in changed:
        clauses.append(f"a start token, {rival.start_token}, comes before the first move")
    return "if " + ", and ".join(clauses)


@torch.no_grad()
def _play(model: Foreign, reading: Reading, n_games: int, n_moves: int) -> _Play:
    rules = reading.rules.components[0]  # a mixture's standard games are enough
    n_moves = min(n_moves, rules.max_moves - 1)
    games = generate_games(n_games, seed=0, start=FIRST_GAME, rules=rules)
    inputs = reading.input_table()[to_xy(games)[0][:, :n_moves]]
    if reading.start_token is not None:
        inputs = np.pad(inputs, [(0, 0), (1, 0)], constant_values=reading.start_token)

    token_of = reading.token_of_square()
    probabilities = np.zeros((n_games, n_moves, 64), np.float32)
    for first in range(0, n_games, _BATCH_SIZE):
        batch = slice(first, first + _BATCH_SIZE)
        logits = model.run(torch.from_numpy(inputs[batch]), reading)[:, -n_moves:]
        shares = logits.float().softmax(dim=-1)[..., list(token_of.values())]
        probabilities[batch, :, list(token_of)] = shares.nan_to_num().cpu().numpy()

    legal = unpack(replay(games, rules=rules).legal)[:, :n_moves]
    played = np.logical_or.accumulate(games[:, :n_moves, None] == np.arange(64), axis=1)
    return _Play(probabilities, legal, played, rules)


def _search(model: Foreign, chosen: Reading) -> Reading:
    """The best reading that is reached by changing one thing at a time, while that clearly helps.

    A model that is misread in two ways still plays better once either of them is put right.
    """

    @cache
    def score(reading: Reading) -> np.ndarray:
        play = _play(model, reading, _SEARCH_GAMES, min(model.n_moves, _SEARCH_MOVES))
        # A 6 x 6 game is easier, so a higher score alone does not speak for the other board.
        if reading.rules != chosen.rules and not play.suits_its_board:
            return np.full(_SEARCH_GAMES, np.log(_MIN_MASS))
        return play.log_legal_mass()

    def beats(reading: Reading, other: Reading) -> bool:
        gain = score(reading) - score(other)
        noise = _SEARCH_STANDARD_ERRORS * gain.std() / np.sqrt(len(gain))
        return bool(gain.mean() > max(noise, _SEARCH_MIN_GAIN))

    best = chosen
    for _ in range(_SEARCH_ROUNDS):
        # A start token and a mirror each swap the sides. So one can pass for the other, and a model
        # that needs both may gain nothing from either alone: they are tried in every combination.
        candidates = [
            *_other_starts(model, best),
            *_other_starts(model, best._replace(mirror=not best.mirror)),
            *(best._replace(n_heads=n_heads) for n_heads in model.head_counts),
            *_other_layouts(model, best),
        ]
        leader = max(candidates, key=lambda reading: score(reading).mean())
        if not beats(leader, best):
            break
        best = leader

    # A start token can come along with a mirror and make no difference, as to a recurrent model.
    with_own_start = best._replace(start_token=chosen.start_token)
    return best if beats(best, with_own_start) else with_own_start


def _other_layouts(model: Foreign, reading: Reading) -> Iterator[Reading]:
    """Each vocabulary and numbering that fits in the model's tokens, on each size of board."""
    for board_size in (8, 6):
        rules = replace(reading.rules, board_size=board_size)
        compact = is_compact(rules, model.n_tokens)
        base = reading._replace(rules=rules, shift=0, is_compact=compact)
        candidates = [
            base._replace(vocabulary=vocabulary)
            for vocabulary in (reading.vocabulary, model.vocabulary)
            if vocabulary is not None
        ]
        for tokens, numbering in NUMBERINGS.items():
            # Only the numberings that already begin with a special token are tried with more.
            max_shift = _MAX_SHIFT if numbering.first > 0 and rules == reading.rules else 0
            for shift in range(max_shift + 1):
                candidates.append(base._replace(tokens=tokens, shift=shift, vocabulary=None))
        for candidate in candidates:
            has_every_move = candidate.token_of_square().keys() >= set(rules.possible_moves)
            if has_every_move and candidate.end <= model.n_tokens:
                yield candidate


def _other_starts(model: Foreign, reading: Reading) -> list[Reading]:
    """No start token, the one that the config names, and the first and last that are no squares."""
    spare = sorted(set(range(model.n_tokens)) - set(reading.token_of_square().values()))
    tokens: list[int | None] = [None, *spare[:_MAX_START_TOKENS], *spare[-1:]]
    if model.stated_start in spare:
        tokens.append(model.stated_start)
    return [reading._replace(start_token=token) for token in tokens]


def _clear_lead(rival: _Play, chosen: _Play) -> str:
    """The evidence that a rival leads by more than noise could explain, or "" if it does not."""
    if not rival.is_trained:
        return ""
    lead = rival.legality() - chosen.legality()
    sampling_noise = _MIN_STANDARD_ERRORS * lead.std() / np.sqrt(len(lead))
    negligible_lead = _MIN_SHARE_OF_MISTAKES * (1 - chosen.legality().mean())
    opening_lead = rival.legality(_OPENING).mean() - chosen.legality(_OPENING).mean()
    if lead.mean() > max(sampling_noise, negligible_lead):
        n_moves = None
        when = "of the time"
    elif opening_lead > _MIN_OPENING_LEAD and lead.mean() > 0:
        n_moves = _OPENING
        when = f"of the time in the first {_OPENING} moves"
    else:
        return ""
    return (
        f"its top move is legal {chosen.legality(n_moves).mean():.1%} {when} as it was read, but "
        f"{rival.legality(n_moves).mean():.1%}"
    )


def _signs_of_shuffling(play: _Play) -> str:
    """The evidence that tokens stand for other squares than they were read as, or "".

    A trained model does not repeat a token, however its tokens are read. So one that never plays an
    occupied square, and yet does not know which empty squares are legal, has been misread.
    """
    if not (play.avoids_repeats and play.prefers_some_squares):  # it is untrained
        return ""
    repeats = play.by_game(play.at_top_move(play.played)).mean()
    # By chance, the top move is played as often as that square is, by that move, in any game.
    usually_played = np.broadcast_to(play.played.mean(axis=0), play.played.shape)
    chance_repeats = play.by_game(play.at_top_move(usually_played)).mean()
    opening = play.legality(_OPENING).mean()
    if repeats < _MAX_REPEATS * chance_repeats and opening < _SHUFFLED_LEGALITY:
        return (
            f"Its errors look like a shuffled vocabulary: only {repeats:.1%} of its top moves were "
            f"played before, as in a trained model, but only {opening:.1%} are legal in the first "
            f"{_OPENING} moves."
        )
    if play.early_agreement < _MIN_AGREEMENT:
        return (
            "Its errors look like a shuffled vocabulary: it avoids the squares that were played, "
            "as a trained model does, but its early moves are not those that are legal early."
        )

    skills = play.skills()
    strays = [
        f"{square_name(square)} when {square_name(int(row.argmax()))} is legal"
        for square, row in enumerate(skills)
        if row.max() > _MIN_SKILL and row[square] < row.max() / 2
    ]
    if strays:
        shown = ", ".join(strays[:_N_STRAYS_SHOWN])
        return f"Its errors look like a partly shuffled vocabulary: it plays {shown}."
    return ""
