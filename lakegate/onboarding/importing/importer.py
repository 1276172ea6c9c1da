"""Reads another tool's file, and makes a dataset of it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lakegate.contracts.files import Dataset
from lakegate.contracts.mistakes import validating
from lakegate.contracts.model import Contract
from lakegate.contracts.standards import DESCRIPTOR
from lakegate.contracts.yaml_files import parse_yaml
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.failures import explained
from lakegate.lake.store import is_local, resolve
from lakegate.lake.workspace import Workspace
from lakegate.onboarding.choices import name_from, with_settings
from lakegate.onboarding.importing import berdl, data_package, kdb, odcs
from lakegate.onboarding.importing.foreign import Foreign, Imported

_KINDS = "a datapackage.json, an ODCS contract, a BERDL config or a kdb schema"


def import_file(
    workspace: Workspace, path: str | Path, name: str | None, settings: Mapping[str, str | None]
) -> tuple[Dataset, Imported]:
    """`path` may be a URL in an object store. `settings` win over the file's. The dataset is not saved yet."""
    url = resolve(str(path), Path.cwd())
    if is_local(url) and Path(url).is_dir():
        path = next(iter(sorted(Path(path).glob("datapackage.[jy]*"))), Path(path, DESCRIPTOR))
    if Path(path).suffix.lower() not in (".json", ".yaml", ".yml"):
        raise UsageError(f"{path} is not {_KINDS}, which are JSON or YAML. For data, use `load`.")
    with explained():
        found = _converted(workspace, str(path))
    tenant = settings.get("tenant") or found.settings.get("tenant") or Contract().tenant
    name = workspace.datasets.name_for(name_from(name or found.dataset), tenant)
    if name in workspace.datasets.names():
        raise UsageError(f"{workspace.datasets.path(name)} exists. Choose another name with --dataset, or remove it.")
    try:
        contract = with_settings(Contract(), found.settings | {k: value for k, value in settings.items() if value})
    except UsageError as error:
        raise LakegateError(f"{path} does not make a contract: {error} Correct it there.") from None
    return Dataset(name, contract, workspace.datasets.path(name), None), found


def _read(workspace: Workspace, path: str) -> dict[str, Any]:
    if workspace.store.size(url := resolve(path, Path.cwd())) is None:
        raise UsageError(f"{path}: no such file. Name {_KINDS}.")
    return _document(workspace.store.read(url), path)


def _converted(workspace: Workspace, path: str) -> Imported:
    document, stem = _read(workspace, path), Path(path).name.partition(".")[0]
    folder = resolve(path, Path.cwd()).rpartition("/")[0]
    try:
        with validating(remedy="Correct it there."):
            if "resources" in document:
                package, source = data_package.DataPackage.model_validate(document), folder
                if is_local(folder) and Path(folder).is_relative_to(workspace.folder):
                    source = Path(folder).relative_to(workspace.folder).as_posix()
                return data_package.convert(package, source, lambda name: _read(workspace, f"{folder}/{name}"))
            if document.get("kind") == "DataContract":
                return odcs.convert(odcs.Odcs.model_validate(document), stem)
            if isinstance(document.get("tables"), list):
                return berdl.convert(berdl.Config.model_validate(document))
            if isinstance(document.get("tables"), dict):
                return kdb.convert(kdb.Schema.model_validate(document), Path(path).stem)
    except LakegateError as error:
        raise LakegateError(f"{path}: {error}") from None
    raise LakegateError(f"{path} has no `tables`, `resources` or `kind: DataContract`, so it is not {_KINDS}.")


def _document(content: bytes, path: str) -> dict[str, Any]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise LakegateError(f"{path}: byte {error.start} is not UTF-8. Save the file as UTF-8.") from None
    try:
        if path.lower().endswith(".json"):
            parsed = json.loads(text)
            return parsed if isinstance(parsed, dict) else {}
        document = parse_yaml(Foreign, text, Path(path)).model_extra or {}
    except json.JSONDecodeError as error:
        raise LakegateError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Correct that line.") from None
    except (RecursionError, ValueError):
        raise LakegateError(f"{path} is nested too deeply, or has too long a number. Correct it.") from None
    spec = document.get("spec")  # an assembly wraps its schema
    return spec if isinstance(spec, dict) and "tables" not in document else document
