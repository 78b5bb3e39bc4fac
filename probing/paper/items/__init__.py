"""Every measured figure and table of the three sources, in each one's own order."""

from probing.paper.config import Paper
from probing.paper.item import Item
from probing.paper.items import (
    li_boards,
    li_edits,
    li_probes,
    mamba,
    nanda_edits,
    nanda_heads,
    nanda_layers,
    nanda_probes,
)

ITEMS: dict[Paper, list[Item]] = {
    "li": [
        li_probes.li_table_1,
        li_probes.li_table_2,
        li_boards.li_figure_2,
        li_edits.li_figure_3,
        li_boards.li_figure_4,
        li_probes.li_figure_5,
        li_probes.li_figure_6,
        li_boards.li_figure_7,
        li_boards.li_figure_8,
        li_edits.li_figure_9,
        li_edits.li_figure_10,
        li_edits.li_table_3,
    ],
    "nanda": [
        nanda_probes.nanda_table_1,
        nanda_edits.nanda_table_2,
        nanda_heads.nanda_figure_3,
        nanda_heads.nanda_figure_4,
        nanda_probes.nanda_table_3,
        nanda_layers.nanda_figure_5,
        nanda_layers.nanda_figure_6,
        nanda_edits.nanda_figure_7,
        nanda_layers.nanda_figure_8,
        nanda_layers.nanda_figure_9,
        nanda_probes.nanda_figure_11,
        nanda_layers.nanda_table_5,
        nanda_probes.nanda_figure_12,
    ],
    "mamba": [
        mamba.mamba_figure_loss,
        mamba.mamba_table_1,
        mamba.mamba_figure_training,
        mamba.mamba_figure_layers,
        mamba.mamba_figure_boards,
        mamba.mamba_figure_game,
    ],
}
