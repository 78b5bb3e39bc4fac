"""Writes `paper/index.html`: every item in its paper's order, with what it shows."""

from pathlib import Path

from models.architectures import ARCHITECTURES
from othello.support.storage import write_bytes
from probing.paper.config import Paper
from probing.paper.items import ITEMS
from probing.paper.studied import Models, Studied
from probing.report.page import page_environment
from probing.report.terms import TERMS, Glossary
from probing.result_file import Row

_PAPERS: dict[Paper, str] = {
    "li": "Li et al., Emergent World Representations (arXiv 2210.13382)",
    "nanda": "Nanda, Lee and Wattenberg, Emergent Linear Representations (arXiv 2309.00941)",
    "mamba": "alxndrTL, othello_mamba's README",
}


def write_page(folder: Path, models: Models, made: dict[str, Row]) -> Path:
    template = page_environment(Path(__file__).with_name("templates")).get_template("paper.html")
    page = template.render(
        name=models.main.name,
        models=[_describe(each) for each in models.all],
        papers=[(paper, _PAPERS[paper], items) for paper, items in ITEMS.items()],
        made=made,
        glossary=Glossary(TERMS),
    )
    path = folder / "index.html"
    write_bytes(path, page.encode(errors="replace"))
    return path


def _describe(studied: Studied) -> str:
    setting = studied.setting
    facts = studied.facts
    sentences = [
        f"{studied.name}: {facts['architecture']}, {setting.model.n_parameters():,} parameters, "
        f"step {studied.step:,}"
        + (f", trained on {facts['trained_on']} targets." if facts["trained_on"] else "."),
        f"Probes are fitted on {setting.n_fitting:,} held-out {setting.data['kind']} games, and "
        f"scored on {len(setting.test_games):,} others.",
    ]
    if setting.data["seen_share"]:
        sentences.append(f"{setting.data['seen_share']:.0%} of positions are left out as seen.")
    if not setting.rules.is_standard:
        sentences.append(f"They follow {setting.rules}, so no published value is shown.")
    if facts["architecture"] in ARCHITECTURES:
        sentences.append(ARCHITECTURES[facts["architecture"]].caveat)
    return " ".join(sentences)
