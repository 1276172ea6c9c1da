"""Runs the shell blocks of a page of the manual, as a reader would paste them into one terminal.

A `text` block shows lines that the `sh` block before it prints, in their order. `...` stands for any text.
A command that is meant to fail ends with `# exits with 1`.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

import httpx

from tests.processes import eventually, running
from tests.servers import free_port

CHECKOUT = Path(__file__).parents[2]
DOCS = CHECKOUT / "docs"
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_FAILING = re.compile(r"^(.*?) +# exits with 1$", re.MULTILINE)
_PORTS = ("3001", "8000")


def steps(text):
    """Each shell block, with the lines that the page says it prints."""
    found = []
    for language, body in _BLOCK.findall(text):
        if language == "sh":
            found.append((body, []))
        elif language == "text":
            found[-1][1].extend(body.splitlines())
    return found


def follow(page, folder, scripts=Path(sys.executable).parent, before="", **variables):
    """Fails unless each block does what the page says. Returns the review page's inbox as it was after each."""
    text = page.read_text("utf-8")
    for port in _PORTS:
        text = re.sub(rf"\b{port}\b", str(free_port()), text)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "VIRTUAL_ENV"))}
    environment = inherited | {"PATH": f"{scripts}:{os.environ['PATH']}", "HOME": str(folder), "COLUMNS": "120"}
    log, keyboard, inboxes = folder / ".terminal", folder / ".keyboard", []
    os.mkfifo(keyboard)
    terminal = running(["bash", "-e", keyboard], log, cwd=folder, env=environment | variables)
    with terminal as shell, keyboard.open("w", encoding="utf-8", buffering=1) as typed:
        typed.write(f"{before}\n")
        for number, (commands, promised) in enumerate(steps(text)):
            start, done = log.stat().st_size, f"(block {number} is done)"
            typed.write(_FAILING.sub(r"status=0; \1 || status=$?; test $status = 1", commands) + f"echo '{done}'\n")

            def printed(start=start):
                return log.read_bytes()[start:].decode()

            eventually(lambda done=done: done in printed() or shell.poll() is not None, log, pause=0.05)
            assert done in printed(), f"{commands}\n{printed()}"
            if commands.rstrip().endswith("&"):
                eventually(lambda promised=promised: not _missing(promised, printed()), log)
                _wait_for_servers("\n".join(promised), log)
            assert not _missing(promised, printed()), f"{_missing(promised, printed())}\n{commands}\n{printed()}"
            inboxes.append(_inbox(text))
    return inboxes


def _missing(promised, printed):
    """The first promised line that is not there. Spacing and wrapping do not count."""
    printed, place = " ".join(printed.split()), 0
    for line in promised:
        pattern = ".*?".join(map(re.escape, " ".join(line.split()).split("...")))
        if not (found := re.compile(rf"(?<!\S){pattern}(?!\S)" if line.strip() else "").search(printed, place)):
            return line
        place = found.end()
    return None


def _wait_for_servers(announcement, log):
    for address in re.findall(r"http://127\.0\.0\.1:\d+/[\w/]*", announcement):
        eventually(lambda address=address: httpx.get(address, trust_env=False).is_success, log)


def _inbox(text):
    with suppress(httpx.HTTPError):
        if address := re.search(r"http://127\.0\.0\.1:\d+/review/", text):
            return httpx.get(address[0], trust_env=False, timeout=30).text
    return ""
