"""Drives Firefox through Marionette, its own remote protocol, which needs no driver program."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest


def eventually(check, seconds=60):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return value


class Tab:
    """The few methods of a Playwright page that the tests of both browsers use."""

    def __init__(self, connection):
        self._stream = connection.makefile("rwb")
        self._receive()
        self._send("WebDriver:NewSession")

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def _send(self, command, **arguments):
        message = json.dumps([0, 0, command, arguments]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return (result or {}).get("value")

    def goto(self, address):
        self._send("WebDriver:Navigate", url=address)

    def reload(self):
        self._send("WebDriver:Refresh")

    def go_back(self):
        self._send("WebDriver:Back")

    def evaluate(self, expression):
        return self._send("WebDriver:ExecuteScript", script=f"return {expression}", args=[])

    def click(self, selector):
        (element,) = self._send(
            "WebDriver:FindElement", using="css selector", value=selector
        ).values()
        self._send("WebDriver:ElementClick", id=element)


@contextmanager
def firefox(folder):
    """A tab of a new profile in `folder`. It saves downloads in `folder / "downloads"`."""
    names = os.environ.get("FIREFOX"), "firefox-esr", "firefox"
    path = next(filter(None, map(shutil.which, filter(None, names))), None)
    if path is None and "FIREFOX" not in os.environ:
        pytest.skip("no Firefox on the PATH; set FIREFOX to name one")
    profile = folder / "profile"
    profile.mkdir()
    preferences = {
        "marionette.port": 0,
        "browser.download.folderList": 2,
        "browser.download.dir": str(folder / "downloads"),
        "browser.download.alwaysOpenPanel": False,
        "network.dns.disabled": True,
    }
    lines = [f'user_pref("{name}", {json.dumps(value)});' for name, value in preferences.items()]
    (profile / "user.js").write_text("\n".join(lines))
    (folder / "downloads").mkdir()
    command = [path, "--headless", "--marionette", "--no-remote", "--profile", profile]
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"HOME": str(folder)}, **silent) as process:
        try:
            port_file = profile / "MarionetteActivePort"
            port = eventually(lambda: port_file.exists() and port_file.read_text())
            with socket.create_connection(("127.0.0.1", int(port)), timeout=60) as connection:
                yield Tab(connection)
        finally:
            process.terminate()
