"""A PostgreSQL server on loopback with a table `orders`, from Debian's package `postgresql`."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_ORDERS = """
    CREATE TABLE orders (
        id bigint PRIMARY KEY, customer bigint, quantity bigint, price float8, latitude float8, due date,
        ordered timestamp, paid boolean, region text, note text, bin text, sku text
    )
"""


@contextmanager
def serving(csv: Path) -> Iterator[str]:
    """Gives the URL of a database with the rows of the file."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")
    if not programs:
        raise SystemExit("This benchmark needs PostgreSQL: apt-get install postgresql")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root

    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:

        def run(program: str, *arguments: object, **options: object) -> None:
            command = [Path(programs).with_name(program), *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL, **options)

        if user:
            shutil.chown(folder, user)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        url, settings = f"postgresql://bench@127.0.0.1:{port}/postgres", f"-h 127.0.0.1 -p {port} -k '' -F"
        run("initdb", "-D", "data", "-U", "bench", "-A", "trust", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-D", "data", "-l", "log", "-o", settings, "-w", "start")
        try:
            with csv.open("rb") as rows:
                steps = (_ORDERS, "COPY orders FROM STDIN (FORMAT csv, HEADER)", "VACUUM ANALYZE", "CHECKPOINT")
                run("psql", url, "-v", "ON_ERROR_STOP=1", *(f"--command={step}" for step in steps), stdin=rows)
            yield url
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")
