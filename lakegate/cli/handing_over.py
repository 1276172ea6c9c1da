"""`lakegate export` and `tag`."""

from typing import Annotated

import lakegate
from lakegate.cli.options import IdleYes, Json, Text, argument, flag, option
from lakegate.cli.terminal import present


def export(
    name: Annotated[str, argument("DATASET|TABLE")],
    to: Annotated[str, option("PATH", "A file, whose suffix names the format, or a folder for a Data Package.")],
    format: Annotated[Text, option("FORMAT", "parquet, csv, xlsx, duckdb or odcs. A folder's default is csv.")] = None,
    as_of: Annotated[Text, option("TAG|LOAD|TIME", "The tables as they stood then.")] = None,
    lineage: Annotated[bool, flag("--lineage", "Add each row's source file, its hash and the line.")] = False,
    force: Annotated[bool, flag("--force", "Replace the file, or an earlier export's folder.")] = False,
    yes: IdleYes = False,
    json: Json = False,
) -> None:
    """Write a dataset or table as files for others, or its contract in an open standard."""
    present(lakegate.Project().export(name, to, format, as_of, lineage, force), json)


def tag(
    dataset: Annotated[str, argument("DATASET")],
    name: Annotated[Text, argument("[NAME]", "Without one, the tags are listed.")] = None,
    as_of: Annotated[Text, option("LOAD|TIME", "Name that earlier state.")] = None,
    delete: Annotated[bool, flag("--delete", "Remove the tag, so that upkeep may expire its state.")] = False,
    yes: IdleYes = False,
    json: Json = False,
) -> None:
    """Name a dataset's state, so that it is kept and `--as-of NAME` reads it."""
    present(lakegate.Project().tag(dataset, name, as_of, delete), json)
