"""The playground's web server: its page, its API, and its socket on 127.0.0.1."""

import errno
import mimetypes
import socket
import threading
import webbrowser
from contextlib import closing
from pathlib import Path

from flask import Flask, Response, render_template, request, send_from_directory
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

import probing.report
from models.base import SequenceModel
from othello.support.errors import OthelloError
from probing.playground.answers import Answer, attention_answer, position_answer, saliency_answer
from probing.playground.config import PlayConfig
from probing.playground.question import read_question
from probing.playground.session import Answerer, Session

HOST = "127.0.0.1"
_MAX_REQUEST_BYTES = 4096
"""A whole game with every disc flipped takes about 600."""
_BOARD_FOLDER = Path(probing.report.__file__).with_name("templates")

_ENDPOINTS: dict[str, tuple[Answerer, tuple[str, ...]]] = {
    "position": (position_answer, ("moves", "flips", "step", "rules")),
    "saliency": (saliency_answer, ("moves", "move", "step", "rules")),
    "attention": (attention_answer, ("moves", "flips", "layer", "step", "rules")),
}
"""For each name under /api/, the function that answers and the keys that a request may have."""

_Refusal = tuple[dict[str, str], int]


def play(config: PlayConfig, model: SequenceModel | None = None) -> None:
    """Serve the playground until the process is interrupted."""
    # The port is taken first, so that a busy one is reported before any model is loaded.
    with listen(config.port) as listener, closing(Session(config, model)) as session:
        session.warm_up()
        server = make_playground_server(session, listener)
        address = f"http://{HOST}:{server.port}/"
        print(f"The playground is at {address} (Ctrl+C stops it)", flush=True)
        if config.browser:  # on a thread, since a text browser holds its caller until it quits
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.serve_forever()


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        reason = "is in use" if error.errno == errno.EADDRINUSE else "cannot be opened"
        raise OthelloError(
            f"port {port} {reason}: choose another with --port, or --port 0 for any free one"
        ) from None


def make_playground_server(session: Session, listener: socket.socket) -> BaseWSGIServer:
    return make_server(
        HOST,
        listener.getsockname()[1],
        make_app(session),
        threaded=True,  # a browser opens spare connections, and leaves them idle
        request_handler=_QuietHandler,
        fd=listener.fileno(),
    )


def make_app(session: Session) -> Flask:
    # Some Windows registries call .js files plain text, which a browser refuses as a module.
    mimetypes.add_type("text/javascript", ".js")
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
    # Another site could point a name of its own at 127.0.0.1, and so read the answers.
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]

    @app.get("/")
    def page() -> str:
        return render_template("playground.html", run=session.describe())

    @app.get("/board.<any(js, css):suffix>")
    def board(suffix: str) -> Response:
        return send_from_directory(_BOARD_FOLDER, f"board.{suffix}")

    @app.post(f"/api/<any({', '.join(_ENDPOINTS)}):name>")
    def api(name: str) -> Answer:
        answerer, keys = _ENDPOINTS[name]
        body = request.get_data()
        if len(body) >= _MAX_REQUEST_BYTES:  # a body sent in chunks is cut there, with no error
            raise RequestEntityTooLarge
        return session.ask(answerer, read_question(body, keys))

    @app.errorhandler(OthelloError)
    def mistake(error: OthelloError) -> _Refusal:
        return {"error": str(error)}, 400

    @app.errorhandler(RequestEntityTooLarge)
    def too_large(error: RequestEntityTooLarge) -> _Refusal:
        return {"error": f"the request is too large: send under {_MAX_REQUEST_BYTES} bytes"}, 400

    @app.errorhandler(HTTPException)
    def other_refusal(error: HTTPException) -> _Refusal:
        return {"error": error.description or error.name}, error.code or 500

    return app


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Print no line for each click."""
