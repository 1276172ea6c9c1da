"""Real servers that data is fetched from, on loopback: MariaDB, OpenSSH and Azurite. What is missing is installed."""

import base64
import fcntl
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.servers import free_port

HOME = Path(tempfile.gettempdir()) / "lakegate-source-servers"
AZURITE = "azurite@3.35.0"
AZURE_ACCOUNT, AZURE_KEY = "tests", base64.b64encode(b"the key of the tests' account").decode()


def _program(name, *commands):
    places = os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(HOME / "node_modules" / ".bin")])
    HOME.mkdir(exist_ok=True)
    with (HOME / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not shutil.which(name, path=places):
            if not os.environ.get("CI"):
                pytest.skip(f"needs {name}: {' && '.join(map(' '.join, commands))}")
            for command in commands:
                subprocess.run(command, check=True, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})
    return shutil.which(name, path=places)


def _debian(name, package):
    return _program(
        name, ["apt-get", "update", "-qq"], ["apt-get", "install", "-yqq", "--no-install-recommends", package]
    )


@contextmanager
def _running(command, port, folder, **environment):
    log = folder / "log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | environment) as server,
    ):
        try:
            deadline = time.monotonic() + 180
            while True:
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield
        finally:
            server.kill()


@contextmanager
def mariadb_server(folder, *settings):
    """Its user `root` has no password."""
    program, port = _debian("mariadbd", "mariadb-server"), free_port()
    options = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}", "--innodb-log-file-size=8M"]
    options.append(f"--tmpdir={folder}")  # a server that starts deletes every temporary table there, whoever made it
    install = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal", "--skip-test-db"]
    subprocess.run(install, check=True, capture_output=True)
    listening = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
    with _running([program, *options, *listening, *settings, "--character-set-server=utf8mb4"], port, folder):
        yield port


@contextmanager
def openssh_server(folder):
    """It serves only SFTP, and only to the key that is made here."""
    program, port = _debian("sshd", "openssh-server"), free_port()
    for name in ("host", "client", "stranger"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    settings = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": folder / "host",
        "AuthorizedKeysFile": folder / "client.pub",
        "AuthenticationMethods": "publickey",
        "StrictModes": "no",
        "PidFile": "none",
        "DisableForwarding": "yes",
        "Subsystem": "sftp internal-sftp",
        "ForceCommand": "internal-sftp",
    }
    (folder / "config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
    with _running([program, "-D", "-e", "-f", folder / "config"], port, folder):
        yield SimpleNamespace(port=port, keys=folder)


@contextmanager
def azurite_server(folder):
    install = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix", str(HOME), AZURITE]
    program, port = _program("azurite-blob", install), free_port()
    options = ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    command = [program, "--blobHost", "127.0.0.1", "--blobPort", str(port), *options]
    with _running(command, port, folder, AZURITE_ACCOUNTS=f"{AZURE_ACCOUNT}:{AZURE_KEY}"):
        yield port


def azure_connection(port, key=AZURE_KEY):
    endpoint = f"http://127.0.0.1:{port}/{AZURE_ACCOUNT}"
    return f"DefaultEndpointsProtocol=http;AccountName={AZURE_ACCOUNT};AccountKey={key};BlobEndpoint={endpoint};"


class Cable:
    """Forwards a port. The next `cuts` connections that bring more than `limit` bytes are broken there."""

    def __init__(self, port, limit=200_000):
        self._upstream, self.limit, self.cuts, self.were_cut = port, limit, 0, 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._upstream))
                for ends in ((client, server, False), (server, client, True)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, target, may_cut):
        passed = 0
        with source, suppress(OSError):
            while data := source.recv(2**14):
                passed += len(data) * bool(self.cuts)
                if may_cut and self.cuts and passed > self.limit:
                    self.cuts, self.were_cut = self.cuts - 1, self.were_cut + 1
                    break
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
