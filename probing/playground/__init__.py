"""The playground: a local page on which to play against a model, and flip a disc inside it.

Start reading at `server.py`. Only `config.py` may be imported without loading torch.
"""
