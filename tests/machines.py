"""A site whose loads go through a scheduler and two workers on hosts of their own, to real S3 and PostgreSQL."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.hosts import hosts
from tests.servers import on_services

_DASK = Path(sys.executable).with_name("dask")
_QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
_WORKERS = ("worker1", "worker2")
_AWAIT_WORKERS = "import sys, distributed; distributed.Client(sys.argv[1], timeout=120).wait_for_workers(2, 120)"


class Machines:
    def __init__(self, site, network):
        self.site, self._network, self.store = site, network, site.store
        self.source = self.store.root.rpartition("/")[0] + "/source"
        scheduler = f"tcp://{network.addresses['scheduler']}:8786"
        (project := site.root / "committer").mkdir()
        self.contracts = project / "datasets"
        self.contracts.symlink_to(site.contract.parent)
        site.contract.parent.mkdir(exist_ok=True)
        variables, settings = (site.folder / ".env").read_text(), (site.folder / "lakegate.yaml").read_text()
        for name in ("MINIO_ENDPOINT_URL", "CATALOG_URI"):
            port = urlsplit(site.project.workspace.environment[name]).port
            variables = variables.replace(f"127.0.0.1:{port}", network.reaching(port))
        (project / ".env").write_text(variables)
        (project / "lakegate.yaml").write_text(f"{settings}cluster: {{scheduler: '{scheduler}'}}\n")
        self._lakegate = [sys.executable, "-m", "lakegate", "--project", project]
        self.scheduler = self._dask("scheduler", "scheduler", "--port", 8786)
        self.workers = [self._dask(host, "worker", scheduler, "--no-nanny", "--nthreads", 1) for host in _WORKERS]
        assert network.start("committer", [sys.executable, "-c", _AWAIT_WORKERS, scheduler]).wait() == 0

    def _dask(self, host, *arguments):
        address = self._network.addresses[host]
        command = [_DASK, *arguments, "--host", address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return self._network.start(host, command, self.site.root, **_QUIET)

    def deliver(self, name, content):
        self.store.write(f"{self.source}/{name}", content)

    def start_load(self, *options):
        command = [*self._lakegate, "load", self.source, "--dataset", "shop", "--yes", *options]
        with (self.site.root / "load.log").open("w") as log:
            return self._network.start("committer", command, stdout=log, stderr=log)

    def finish(self, load):
        """Returns the committer's seconds of CPU."""
        _, status, usage = os.wait4(load.pid, 0)
        load.returncode = os.waitstatus_to_exitcode(status)
        assert load.returncode == 0, (self.site.root / "load.log").read_text()
        return usage.ru_utime + usage.ru_stime


@contextmanager
def several_machines(site):
    with on_services(site), hosts("committer", "scheduler", *_WORKERS) as network:
        yield Machines(site, network)
