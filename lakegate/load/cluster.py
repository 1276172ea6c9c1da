"""A Dask cluster as an executor. Dask runs a lost worker's tasks again; this module only watches and explains."""

import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager, suppress
from importlib.metadata import version
from threading import Event, Lock, Thread
from typing import Any

from lakegate.errors import LakegateError
from lakegate.lake.secrets import public_url, redact
from lakegate.lake.store import Store

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.5


@contextmanager
def open_cluster(address: str, patience: float, store: Store, folder: str) -> Iterator[tuple[Executor, list[int]]]:
    """An executor and each worker's threads. The workers run this lakegate and see `folder`, which is removed after."""
    shown = public_url(address)
    with _connected(address) as client:
        from distributed import KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm import CommClosedError

        try:
            client.wait_for_workers(1, timeout=patience)
        except TimeoutError:
            raise _no_workers(shown, patience) from None
        marker = f"{folder}/marker"
        store.write(marker, b"")
        executor, done, no_workers, closing = client.get_executor(pure=False), Event(), Event(), Lock()
        Thread(target=_watch, args=(client, patience, done, no_workers, closing), daemon=True).start()
        try:
            _check_workers(client, executor, store, marker)
            yield executor, list(client.nthreads().values())
        except KilledWorker:
            raise LakegateError(
                "One part of this load killed worker after worker, most likely for lack of memory. Nothing was loaded. "
                "Give the workers more memory or fewer threads, then run this again."
            ) from None
        except (CancelledError, ClosedClientError, CommClosedError):
            if no_workers.is_set():
                raise _no_workers(shown, patience) from None
            raise LakegateError(
                f"The Dask scheduler at {shown} went away. Nothing was loaded. Run this again when it is back."
            ) from None
        finally:
            with closing:  # a call to a client that another thread is closing may never return
                done.set()
            with suppress(OSError, RuntimeError, ClosedClientError):  # the scheduler may be what failed
                if not no_workers.is_set():
                    executor.shutdown(wait=False)
            with suppress(LakegateError, OSError):  # and so may the store; `lakegate maintain` clears what is left
                store.remove(folder)


def _connected(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise LakegateError('A cluster needs an extra: install lakegate with `pip install ".[dask]"`.') from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, name="lakegate")
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise LakegateError(
            f"No Dask scheduler answers at {public_url(address)} ({redact(str(error))}). Start it, or correct "
            "cluster.scheduler (tcp://host:8786). Without that setting, loads run on this machine."
        ) from None


def _version() -> str:
    return version("lakegate")


def _check_workers(client: Any, executor: Executor, store: Store, marker: str) -> None:
    """A worker that answers with an OSError is being lost just now, which costs a retry at most."""
    install = f"Install lakegate {_version()}, with its dask extra, on the scheduler and on every worker."
    # With the standard library's function, since a task that a worker cannot unpickle ends that worker.
    for worker, theirs in client.run(version, "lakegate", on_error="return").items():
        if theirs != _version() and not isinstance(theirs, OSError):
            raise LakegateError(f"The worker {worker} does not run this lakegate ({theirs}). {install}")
    if executor.submit(_version).exception():  # the scheduler unpickles tasks too
        raise LakegateError(f"The scheduler cannot read lakegate's tasks. {install}")
    for worker, seen in client.run(store.exists, marker, on_error="return").items():
        if isinstance(seen, Exception) and not isinstance(seen, OSError):
            raise LakegateError(redact(f"On the worker {worker}: {seen}"))
        if seen is False:
            raise LakegateError(
                f"The worker {worker} does not see the store at {store.root}. Set storage.url to an s3:// address, or "
                "to a folder that every machine mounts at the same path."
            )


def _watch(client: Any, patience: float, done: Event, no_workers: Event, closing: Lock) -> None:
    """Dask would wait for ever for a worker to come."""
    last_seen = time.monotonic()
    while not done.wait(_POLL_SECONDS):
        with suppress(OSError, RuntimeError, CancelledError):  # a lost scheduler cancels the tasks by itself
            if client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > patience:
                with closing:
                    if not done.is_set():
                        no_workers.set()
                        client.close()  # which cancels every task
                return


def _no_workers(address: str, patience: float) -> LakegateError:
    return LakegateError(
        f"The Dask scheduler at {address} had no worker for {patience:g} s. Start some with `dask worker {address}`, "
        "or raise cluster.patience; then run this again."
    )
