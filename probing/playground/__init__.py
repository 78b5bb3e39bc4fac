"""The playground: a local page on which to play against a model, and flip a disc inside it.

Start reading at `server.py`. Only `config.py` may be imported without loading torch.

To add a panel, add a function like those of `answers.py`, a line in `server.py`'s table, a section
of `templates/playground.html`, and a file like `static/probe_panel.js` that `static/main.js` lists.
The board is `probing/report/templates/board.js`, which the report's viewer shares.
"""
