"""Runs the product as people do: in a process of its own."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
QUANTSCOPE = [sys.executable, "-c", "from views.cli import main; main()"]


def environment(**variables):
    return {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "kernels")]), **variables}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, port=None, **options):
    """Starts a command that serves the page, and yields its address."""
    port = port or free_port()
    arguments = [*map(str, command), "--no-browser", "--port", str(port)]
    options.setdefault("env", environment())
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            log = ""
            while "Quantscope is at" not in log:
                line = process.stderr.readline()
                assert line, f"The server ended:\n{log}"
                log += line
            yield f"http://127.0.0.1:{port}/"
        finally:
            process.kill()
        log += process.stderr.read()
        assert "Traceback" not in log, log
