"""Following a page as its reader would, with one interpreter, one shell and one folder."""

import atexit
import contextlib
import multiprocessing
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from types import ModuleType

from tests.docs.pages import ROOT, blocks, read
from tests.ports import reserve_port

_PLAIN_COMMAND = re.compile(r"madlinq [^;&|<>$\\]*")
# For most pages, importing these takes longer than all the rest.
_FORKS = multiprocessing.get_context("forkserver")
_OURS = ["client.blocking", "client.embedded", "io.files", "linalg.solve", "matrix.assignment"]
_FORKS.set_forkserver_preload(
    ["scipy.linalg", "scipy.sparse.linalg", *(f"madlinq.{x}" for x in _OURS), __name__]
)


def follow(page, folder):
    """Give what the page prints. A process of its own has no client left over from a test."""

    def start(env, output):
        process = _FORKS.Process(target=_forked, args=(str(page), folder, env, output.name))
        process.start()
        return process.pid, lambda: process.join() or process.exitcode

    return _watched(start, folder)


def run(command, folder, programs=(), env=()):
    """Give a command's output, and end whatever it left in the background.

    ``programs`` are shell scripts to put on its path, by name.
    """

    def start(env, output):
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = subprocess.Popen(command, cwd=folder, env=env, start_new_session=True, **streams)
        return process.pid, process.wait

    return _watched(start, folder, programs, env)


def _watched(start, folder, programs=(), env=()):
    python = shlex.quote(sys.executable)
    ours = {"python": f'exec {python} "$@"', "madlinq": f'exec {python} -m madlinq "$@"'}
    (path := folder / ".bin").mkdir()
    for name, script in (ours | dict(programs)).items():
        (path / name).write_text(f"#!/bin/sh\n{script}\n")
        (path / name).chmod(0o700)
    paths = {"PATH": f"{path}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    with open(folder / ".output", "w+", encoding="utf-8") as output:
        pid, wait = start(os.environ | paths | dict(env), output)
        try:
            status = wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            wait()
        output.seek(0)
        printed = output.read()
    assert status == 0, printed
    return printed


def _forked(page, folder, env, output):
    """Become what ``python -u`` would be, if ``run`` had started it."""
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream.fileno())
        stream.reconfigure(write_through=True, line_buffering=True)
    sys.path.insert(0, str(folder))
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        _follow(page)
    finally:
        atexit._run_exitfuncs()


def _follow(page):
    shell = _Shell()
    # The developer may have a cluster at 7400.
    for block in blocks(read(page).replace(":7400", f":{reserve_port()}")):
        if block.tag.startswith("file="):
            Path(block.tag.removeprefix("file=")).write_text(block.text, "utf-8")
        elif (block.language, block.tag) == ("python", ""):
            code = compile("\n" * (block.line - 1) + block.text, page, "exec")
            exec(code, vars(sys.modules["__main__"]))
        elif (block.language, block.tag) == ("sh", "") and not shell.run(block.text):
            sys.exit(f"the commands at line {block.line} of {page} failed")


class _Shell:
    def __init__(self):
        self._bash = None

    def run(self, text):
        lines = text.splitlines()
        if any(map(_PLAIN_COMMAND.fullmatch, lines)):
            return all(map(self._run_line, lines))
        return self._in_bash(text)

    def _run_line(self, line):
        if _PLAIN_COMMAND.fullmatch(line):
            # Importing SciPy for each would cost more than all that they do.
            return _madlinq(shlex.split(line, comments=True)[1:])
        return self._in_bash(f"{line}\n")

    def _in_bash(self, text):
        if self._bash is None:
            pipe = subprocess.PIPE
            self._bash = subprocess.Popen(["bash", "-e"], stdin=pipe, stdout=pipe, text=True)
        print(f"{{\n{text}}} < /dev/null >&2\necho done", file=self._bash.stdin, flush=True)
        return self._bash.stdout.readline() == "done\n"


def _madlinq(words):
    from madlinq.cli.app import app

    try:
        app(words, prog_name="madlinq")
    except SystemExit as end:
        return not end.code
