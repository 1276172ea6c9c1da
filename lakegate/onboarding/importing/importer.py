"""Reads another tool's file, and makes a dataset of it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lakegate.contracts.files import Dataset
from lakegate.contracts.mistakes import validating
from lakegate.contracts.model import Contract
from lakegate.contracts.yaml_files import parse_yaml
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.failures import explained
from lakegate.lake.store import resolve
from lakegate.lake.workspace import Workspace
from lakegate.onboarding.choices import name_from, with_settings
from lakegate.onboarding.importing import berdl, kdb
from lakegate.onboarding.importing.foreign import Foreign, Imported


def import_file(
    workspace: Workspace, path: str | Path, name: str | None, settings: Mapping[str, str | None]
) -> tuple[Dataset, Imported]:
    """`path` may be a URL in an object store. `settings` win over the file's. The dataset is not saved yet."""
    if Path(path).suffix.lower() not in (".json", ".yaml", ".yml"):
        raise UsageError(f"{path} is neither a BERDL config (.json) nor a kdb schema (.yaml). For data, use `load`.")
    with explained():
        if workspace.store.size(url := resolve(str(path), Path.cwd())) is None:
            raise UsageError(f"{path}: no such file. Name a BERDL config JSON or a kdb schema YAML.")
        found = _converted(workspace.store.read(url), str(path))
    tenant = settings.get("tenant") or found.settings.get("tenant") or Contract().tenant
    name = workspace.datasets.name_for(name_from(name or found.dataset), tenant)
    if name in workspace.datasets.names():
        raise UsageError(f"{workspace.datasets.path(name)} exists. Choose another name with --dataset, or remove it.")
    try:
        contract = with_settings(Contract(), found.settings | {k: value for k, value in settings.items() if value})
    except UsageError as error:
        raise LakegateError(f"{path} does not make a contract: {error} Correct it there.") from None
    return Dataset(name, contract, workspace.datasets.path(name), None), found


def _converted(content: bytes, path: str) -> Imported:
    document = _document(content, path)
    try:
        with validating(remedy="Correct it there."):
            if isinstance(document.get("tables"), list):
                return berdl.convert(berdl.Config.model_validate(document))
            if isinstance(document.get("tables"), dict):
                return kdb.convert(kdb.Schema.model_validate(document), Path(path).stem)
    except LakegateError as error:
        raise LakegateError(f"{path}: {error}") from None
    raise LakegateError(f"{path} has no `tables`, so it is neither a BERDL config JSON nor a kdb schema YAML.")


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
