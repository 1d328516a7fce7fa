"""Short hashes of values and of our own source code, by which stored results are told apart."""

import ast
import dataclasses
import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parents[2]


def _as_json(value: Any) -> Any:
    if hasattr(value, "identity"):
        return value.identity
    if dataclasses.is_dataclass(value):
        return {
            field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare
        }
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else value.item()


def fingerprint(*values: Any) -> str:
    """Return 16 hexadecimal digits that stand for JSON values, settings and dataclasses.

    A dataclass's fields with `compare=False` are left out. An object that has an `identity` counts as that.
    """
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=_as_json).encode()).hexdigest()[:16]


def _source_file(module: str) -> Path | None:
    location = _ROOT.joinpath(*module.split("."))
    return next(filter(Path.is_file, (location.with_suffix(".py"), location / "__init__.py")), None)


@cache
def _imports(source: str) -> frozenset[str]:
    """Return the names in our package that a module imports, at its top or within its functions."""
    imported: set[str] = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("spiralign."):
            submodules = (f"{node.module}.{alias.name}" for alias in node.names)
            imported.update(name if _source_file(name) else str(node.module) for name in submodules)
    return frozenset(imported)


@cache
def code_revision(module: str) -> str:
    """Return a hash of the source of one of our modules and of all that it imports from ours."""
    sources: dict[str, str] = {}
    pending = {module}
    while pending:
        name = pending.pop()
        file = _source_file(name)
        sources[name] = file.read_text(encoding="utf-8") if file else ""
        pending |= _imports(sources[name]) - sources.keys()
    return fingerprint(sources)


@cache
def package_revision() -> str:
    """Return a hash of all our source, except the commands and the web pages."""
    files = sorted((_ROOT / "spiralign").glob("*/**/[!.]*.py"))
    return fingerprint([file.read_text("utf-8") for file in files if not {"cli", "web"} & {*file.parts[-3:]}])
