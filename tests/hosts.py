"""Several hosts on this machine: network namespaces on a bridge of their own, with no route to anywhere else."""

import os
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Thread

import pytest

_NETWORK = "10.213.0"
_HAND_BACK_A_LISTENER = f"""
import socket, sys
listener = socket.create_server(("{_NETWORK}.1", 0), backlog=128)
socket.send_fds(socket.socket(fileno=int(sys.argv[1])), [b"."], [listener.fileno()])
"""
_WITH_ITS_OWN_FOLDER = 'mount -t tmpfs own "$0" && cd "$0" && exec "$@"'


def _ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


class Hosts:
    def __init__(self, stack):
        self._stack, self._prefix, self.addresses = stack, f"lakegate-{uuid.uuid4().hex[:8]}", {}
        self._hub = self._namespace("hub")
        _ip("-n", self._hub, "link", "add", "bridge0", "up", "type", "bridge")
        _ip("-n", self._hub, "address", "add", f"{_NETWORK}.1/24", "dev", "bridge0")

    def _namespace(self, host):
        _ip("netns", "add", name := f"{self._prefix}-{host}")
        self._stack.callback(_ip, "netns", "delete", name)
        _ip("-n", name, "link", "set", "lo", "up")
        return name

    def add(self, host):
        name, number = self._namespace(host), len(self.addresses) + 2
        _ip("-n", self._hub, "link", "add", f"port{number}", "type", "veth", "peer", "eth0", "netns", name)
        _ip("-n", self._hub, "link", "set", f"port{number}", "master", "bridge0", "up")
        _ip("-n", name, "address", "add", f"{_NETWORK}.{number}/24", "dev", "eth0")
        _ip("-n", name, "link", "set", "eth0", "up")
        self.addresses[host] = f"{_NETWORK}.{number}"

    def start(self, host, command, own_folder=None, **options):
        """Under `own_folder` it sees an empty disk of its own, which has its home and its temporary files too."""
        if own_folder:
            command = ["sh", "-c", _WITH_ITS_OWN_FOLDER, own_folder, *command]
            options["env"] = os.environ | {"HOME": str(own_folder), "TMPDIR": str(own_folder)}
        inside = ["ip", "netns", "exec", f"{self._prefix}-{host}", *map(str, command)]
        process = self._stack.enter_context(subprocess.Popen(inside, start_new_session=True, **options))
        self._stack.callback(kill, process)
        return process

    def reaching(self, port):
        """The address at which the hosts reach a server on this machine's loopback."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            command = [sys.executable, "-c", _HAND_BACK_A_LISTENER, theirs.fileno()]
            assert self.start("hub", command, pass_fds=[theirs.fileno()]).wait() == 0
            listener = self._stack.enter_context(socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0]))
        self._stack.callback(listener.shutdown, socket.SHUT_RDWR)
        Thread(target=_forward, args=(listener, port), daemon=True).start()
        return "{}:{}".format(*listener.getsockname())


def _forward(listener, port):
    with suppress(OSError):
        while True:
            Thread(target=_pipe, args=(listener.accept()[0], port), daemon=True).start()


def _pipe(near, port):
    with (
        suppress(OSError),
        near,
        socket.create_connection(("127.0.0.1", port)) as far,
        selectors.DefaultSelector() as ends,
    ):
        for one, other in ((near, far), (far, near)):
            one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            ends.register(one, selectors.EVENT_READ, other)
        while True:
            for ready, _ in ends.select():
                if not (data := ready.fileobj.recv(2**20)):
                    return
                ready.data.sendall(data)


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def hosts(*names):
    if os.geteuid() or not shutil.which("ip"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs root and iproute2")
    with ExitStack() as stack:
        made = Hosts(stack)
        for name in names:
            made.add(name)
        yield made
