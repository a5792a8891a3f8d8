"""The labelling page's server. It answers only this machine, and only at a secret address."""

import logging
import secrets
import shlex
import socket
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request
from werkzeug.serving import make_server

from trainers.errors import Refusal
from trainers.labelling.labels_file import Change
from trainers.labelling.pile import Pile

HOST = "127.0.0.1"
QUESTIONS, PHOTOS_A_PAGE = 6, 24
SIDES = {"small": 240, "large": 800}
MOST_BYTES = 1_000_000
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Session:
    """What the page's requests do. One runs at a time."""

    def __init__(self, pile: Pile, fit_flags: list[str]) -> None:
        self.pile, self.lock, self.fit_flags = pile, threading.Lock(), fit_flags
        self.encoded, self.is_ready = 0, False
        self.skipped: set[int] = set()
        # The photos that were offered because chance chose them.
        self.drawn: set[int] = set()

    def _card(self, photo: int) -> dict[str, object]:
        name = self.pile.photos[photo].relative_to(self.pile.root).as_posix()
        return {"photo": photo, "name": name}

    def _cards(self, shown: str, labelled: bool, page: int) -> list[dict[str, object]]:
        guesses = self.pile.guesses()
        own = [photo for photo, each in guesses.labels.items() if each.name == shown][::-1]
        photos = own if labelled else guesses.by_class.get(shown, [])
        return [
            self._card(x)
            | ({} if labelled else {"rival": guesses.guess(x, 1), "reasons": guesses.reasons(x)})
            for x in photos[page * PHOTOS_A_PAGE :][:PHOTOS_A_PAGE]
        ]

    def state(self, shown: str, labelled: bool, page: int) -> dict[str, object]:
        if not self.is_ready:
            return {"encoded": self.encoded, "photos": len(self.pile.photos)}
        guesses, root = self.pile.guesses(), str(self.pile.root)
        questions = guesses.questions(QUESTIONS, frozenset(self.skipped))
        self.drawn |= {each.photo for each in questions if each.is_random}
        whole = self.pile.root.resolve()
        target = f"{whole}-sorted" if Path.cwd().resolve().is_relative_to(whole) else "sorted"
        counts = Counter(each.name for each in guesses.labels.values())
        return {
            "photos": len(self.pile.photos),
            "classes": [
                {"name": name, "labelled": counts[name], "guessed": len(photos)}
                for name, photos in guesses.by_class.items()
            ],
            "questions": [self._card(each.photo) for each in questions],
            "verdict": guesses.verdict(),
            "cards": self._cards(shown, labelled, page),
            "page_size": PHOTOS_A_PAGE,
            "commands": [
                shlex.join(["python", "-m", "trainers.fit", root, *self.fit_flags]),
                shlex.join(
                    ["python", "-m", "trainers.predict", "model.pt", root, f"--sort={target}"]
                ),
            ],
        }

    def change(self, wanted: list[Change], was_asked: bool) -> list[dict[str, object]]:
        guesses = self.pile.guesses()
        checks = self.drawn if was_asked else set()
        made = self.pile.labels.change(
            x._replace(guess=guesses.guess(x.photo)) if x.photo in checks else x for x in wanted
        )
        return [{"photo": each.photo, "label": each.label, "was": each.was} for each in made]


def _photo_in(given: Any, session: Session) -> int:
    if not (session.is_ready and type(given) is int and 0 <= given < len(session.pile.photos)):
        abort(404)
    return given


def application(session: Session, secret: str) -> Flask:
    app = Flask(__name__, static_url_path=f"/{secret}")
    app.config.update(TRUSTED_HOSTS=[HOST], MAX_CONTENT_LENGTH=MOST_BYTES)

    @app.before_request
    def refuse_other_sites() -> None:
        # A notebook may link to the page itself, which holds nothing of the pile.
        site = request.headers.get("Sec-Fetch-Site", "none")
        if site not in ("none", "same-origin") and request.endpoint != "page":
            abort(403)

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(Refusal)
    def refused(refusal: Refusal) -> tuple[dict[str, str], int]:
        return {"refused": str(refusal)}, 409

    @app.get(f"/{secret}/")
    def page() -> Response:
        return app.send_static_file("page.html")

    @app.get(f"/{secret}/photos/<int:photo>/<any(small, large):size>")
    def preview(photo: int, size: str) -> Response:
        content = session.pile.preview(_photo_in(photo, session), SIDES[size])
        return Response(content, headers={"Cache-Control": "max-age=3600"}, mimetype="image/jpeg")

    @app.get(f"/{secret}/state")
    def state() -> dict[str, object]:
        asked = request.args
        with session.lock:
            return session.state(
                asked.get("class", ""), "labelled" in asked, asked.get("page", 0, int)
            )

    @app.post(f"/{secret}/labels")
    def change() -> list[dict[str, object]]:
        try:
            sent = request.get_json()
            wanted = [
                Change(_photo_in(x["photo"], session), x["label"] + "", x["was"] + "")
                for x in sent["changes"]
            ]
        except (KeyError, TypeError):
            abort(400)
        with session.lock:
            return session.change(wanted, bool(sent.get("asked")))

    @app.post(f"/{secret}/skip/<int:photo>")
    def skip(photo: int) -> dict[str, object]:
        with session.lock:
            session.skipped.add(_photo_in(photo, session))
        return {}

    return app


def serve(session: Session, port: int, announce: Callable[[str], object]) -> None:
    """Encodes the pile, which the page shows, and then serves until it is interrupted."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise Refusal(f"Port {port} is not free: {error.strerror}. Use --port.") from error
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    secret, port = secrets.token_urlsafe(16), listener.getsockname()[1]
    with listener:
        app = application(session, secret)
        server = make_server(HOST, port, app, threaded=True, fd=listener.fileno())
        (serving := threading.Thread(target=server.serve_forever, daemon=True)).start()
        try:
            announce(f"http://{HOST}:{port}/{secret}/")
            session.pile.encode(lambda done: setattr(session, "encoded", done))
            session.is_ready = True
            serving.join()
        finally:
            server.shutdown()
