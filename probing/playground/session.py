"""`Session`: a run's loaded checkpoints, and the one thread that uses them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import torch

from models.base import SequenceModel, in_eval_mode
from models.device import keep_freed_memory
from othello import Rules, generate_games, square_name, to_transcript
from othello.support.errors import OthelloError, notice, require
from probing.playground.answers import Answer, position_answer
from probing.playground.checkpoint import Checkpoint
from probing.playground.config import PlayConfig
from probing.playground.mixture import rules_to_show
from probing.playground.mixture_checkpoint import MixtureCheckpoint
from probing.playground.question import Question
from probing.subject import Subject

_MAX_LOADED = 4
"""The number of checkpoints kept in memory. A mixture has one for each step and rule set."""
_N_RANDOM_GAMES = 32
_FRESH_START = 2**61
"""Far along the seed's sequence of games, where no data folder reaches."""

Answerer = Callable[[Checkpoint, Question], Answer]


class Session:
    """Answers questions about a run. A wrapped run needs its `model`, and has that checkpoint only.

    The server has a thread for each request, but all the model's work is done on one thread: hooks
    belong to the whole model, and MPS crashes when two threads use it.
    """

    def __init__(self, config: PlayConfig, model: SequenceModel | None = None) -> None:
        keep_freed_memory()
        self._given_model = model
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="model")
        first = self._thread.submit(_open, config, model).result()
        self.run = first.subject.run
        self.first_step = first.step
        self.rules = first.mixture or first.model.rules
        # Fixed here, so that a run or a checkpoint that appears later does not change the default.
        self._config = replace(config, load_dir=self.run.path, step=first.step)
        self._loaded = {(first.step, first.model.rules): first}
        self._random_games = {
            rules.name: _random_games(rules, config.seed) for rules in self.rules.components
        }

    def ask(self, answerer: Answerer, question: Question) -> Answer:
        return self._thread.submit(self._answer, answerer, question).result()

    def warm_up(self) -> None:
        """Load the kernels and prepare the edit, so that the first click is quick too."""
        for rules in self.rules.components:
            question = Question(moves=self._random_games[rules.name][0][:2], rules=rules.name)
            answer = self.ask(position_answer, question)
            black_squares, _ = rules.start
            disc = next(square for square in black_squares if answer["board"][square] == "X")
            try:
                self.ask(position_answer, replace(question, flips=(square_name(disc),)))
            except OthelloError as error:
                notice(f"Play works, but flips do not: {error}")
                return

    def describe(self) -> dict[str, Any]:
        """What the page needs before its first question."""
        return {
            "name": self.run.path.resolve().name,
            "tag": self._config.tag,
            "architecture": self.run.record()["model"]["architecture"],
            "targets": self.run.record().get("targets"),
            "rules": str(self.rules),
            "rule_sets": [rules.name for rules in self.rules.components],
            "trained_under": str(self.run.rules),
            "step": self.first_step,
            "steps": self.run.steps() if self._given_model is None else [self.first_step],
            "random_games": self._random_games,
        }

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    @torch.no_grad()
    def _answer(self, answerer: Answerer, question: Question) -> Answer:
        step = self.first_step if question.step is None else question.step
        rules = rules_to_show(self.rules, question.moves, question.rules)
        checkpoint = self._checkpoint(step, rules)
        with in_eval_mode(checkpoint.model):
            answer = answerer(checkpoint, question)
        if self.rules.is_mixture:
            answer["rules"] = rules.name
        return answer

    def _checkpoint(self, step: int, rules: Rules) -> Checkpoint:
        require(
            self._given_model is None or step == self.first_step,
            f"the model that was passed in is step {self.first_step}, so no other can be shown",
        )
        checkpoint = self._loaded.pop((step, rules), None)
        if checkpoint is None or not checkpoint.is_current:
            checkpoint = _open(replace(self._config, step=step), self._given_model, rules)
        self._loaded[step, rules] = checkpoint  # last, as the most recently used
        if len(self._loaded) > _MAX_LOADED:
            del self._loaded[next(iter(self._loaded))]
        return checkpoint


def _open(
    config: PlayConfig, model: SequenceModel | None, rules: Rules | None = None
) -> Checkpoint:
    """A mixture's checkpoint is opened under `rules`, by default the first of its rule sets."""
    subject = Subject(config, model)
    if not subject.model.rules.is_mixture:
        return Checkpoint(subject)
    return MixtureCheckpoint(subject, rules or subject.model.rules.components[0])


def _random_games(rules: Rules, seed: int) -> list[str]:
    games = generate_games(_N_RANDOM_GAMES, seed, start=_FRESH_START, rules=rules)
    return [to_transcript(game) for game in games]
