"""Moves local files so that each appears under its new name whole or not at all."""

import errno
import shutil
from collections.abc import Mapping
from pathlib import Path

from lakegate import durable
from lakegate.lake.scratch import scratch_folder


def move_files(moves: Mapping[str, str]) -> None:
    """Renames files durably. One on another file system is first copied to a scratch folder beside its target."""
    durable.flush(moves)
    distant: dict[Path, list[str]] = {}
    for source, target in moves.items():
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        try:
            Path(source).replace(target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            distant.setdefault(Path(target).parent, []).append(source)
    for folder, sources in distant.items():
        with scratch_folder(folder) as scratch:
            copies = (shutil.copy(source, f"{scratch}/{number}") for number, source in enumerate(sources))
            move_files({copy: moves[source] for copy, source in zip(copies, sources, strict=True)})
    durable.flush(moves.values())
