"""Whether `--pass_weight` helps: each model is trained with and without it, for as many steps."""

from pathlib import Path

import numpy as np
import torch
import tyro

from benchmarks.measure import ROOT, print_header, print_row, run_python
from models import LanguageModel, evaluate_model, load_model
from othello import generate_games, replay, to_xy, unpack

_SCORING_SEED = 1234
_GAMES_AT_ONCE = 250


@torch.no_grad()
def illegal_rates(model: LanguageModel, games: np.ndarray) -> list[float]:
    """The share of illegal top moves: in all positions, before any pass, and after a pass."""
    states = replay(games)
    tokens = torch.from_numpy(to_xy(games)[0]).to(model.device)
    top_tokens = torch.cat([model(part).argmax(dim=-1) for part in tokens.split(_GAMES_AT_ONCE)])
    is_legal_token = np.pad(unpack(states.legal), [(0, 0), (0, 0), (1, 0)])
    is_illegal = ~np.take_along_axis(is_legal_token, top_tokens.cpu().numpy()[..., None], -1)[
        ..., 0
    ]
    has_next_move = states.legal != 0
    slices = [
        has_next_move,
        has_next_move & (states.passes == 0),
        has_next_move & (states.passes > 0),
    ]
    return [float(is_illegal[chosen].mean()) for chosen in slices]


def main(
    flags: str = "--preset latch",
    pass_weights: tuple[float, ...] = (0, 0.3, 1),
    seed: int = 0,
    n_games: int = 10_000,
    folder: Path = ROOT / "runs/pass_benchmark",
) -> None:
    """`flags` go to train.py. The seconds are those of its whole command."""
    data = folder / "data"
    run_python("prepare_data.py", "--n_games", 2_000_000, "--seed", seed, "--data_dir", data)
    games = generate_games(n_games, _SCORING_SEED)
    print_header("Weight", "Seconds", "Loss over floor", "Illegal %", "No pass %", "After a pass %")
    for weight in pass_weights:
        run = folder / f"weight_{weight}"
        settings = "--pass_weight", weight, "--seed", seed, "--data_dir", data, "--run_dir", run
        usage = run_python("train.py", *flags.split(), *settings)
        model = load_model(run).eval()
        scores = evaluate_model(model, games[:2000])
        rates = [f"{100 * rate:.3f}" for rate in illegal_rates(model, games)]
        print_row(weight, f"{usage.seconds:.0f}", f"{scores.loss - scores.loss_floor:.4f}", *rates)


if __name__ == "__main__":
    tyro.cli(main)
