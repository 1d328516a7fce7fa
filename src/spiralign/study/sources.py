"""Reading a study from a bundled name or a YAML file, with the user's changes."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from spiralign.errors import InputError, suggestion
from spiralign.sheets import read_text

if TYPE_CHECKING:
    from spiralign.study.config import MarketStudy, Study

_BUNDLED = Path(__file__).with_name("bundled")


class _Loader(yaml.SafeLoader):
    """Leaves `No` and dates as text, for the config to convert, and refuses a key that stands twice."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if not tag.endswith((":bool", ":timestamp"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' stands twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


def parse_yaml(text: str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{source}, line {line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}.") from None


def studies() -> dict[str, str]:
    """The bundled studies: each name with its YAML."""
    paths = sorted(_BUNDLED.rglob("*.yaml"))
    return {path.relative_to(_BUNDLED).with_suffix("").as_posix(): read_text(path) for path in paths}


def bundled_study(name: str) -> str:
    if name not in (known := studies()):
        raise InputError(f"'{name}' is neither a file nor a bundled study. {suggestion(name, known)}")
    return known[name]


def _changed(values: Any, path: list[str], value: Any, key: str) -> Any:
    """A copy of `values` with `value` at `path`. Copying keeps YAML aliases from changing together."""
    if not path:
        return value
    part, *rest = path
    if isinstance(values, list | tuple):
        if not part.isdecimal() or int(part) >= len(values):
            raise InputError(f"{key}: '{part}' should be a list position from 0 to {len(values) - 1}.")
        return [_changed(item, rest, value, key) if i == int(part) else item for i, item in enumerate(values)]
    if not isinstance(values, Mapping | None):
        raise InputError(f"{key}: the setting above '{part}' has no keys.")
    values = dict(values or {})
    return values | {part: _changed(values.get(part), rest, value, key)}


def _anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make the paths that exist under `folder` absolute, so that the config means the same anywhere."""
    from spiralign.survey.sources import BUNDLED

    anchored = dict(values)
    for key in ("model", "survey"):
        if (
            isinstance(name := values.get(key), str | Path)
            and name
            and (key == "model" or name not in BUNDLED)
        ):
            path = folder / Path(name).expanduser()
            anchored[key] = str(path.resolve() if path.exists() else name)
    return anchored


def load_study(
    source: str | Path | Mapping[str, Any], changes: Mapping[str, Any] | None = None
) -> "Study | MarketStudy":
    """`changes` maps dotted keys, such as `training.epochs`, to new values."""
    from spiralign.study.config import MarketStudy, Study

    label = "study" if isinstance(source, Mapping) else str(source)
    is_file = not isinstance(source, Mapping) and Path(source).is_file()
    if isinstance(source, Mapping):
        values = dict(source)
    else:
        values = parse_yaml(read_text(Path(source)) if is_file else bundled_study(label), label)
    if not isinstance(values, dict):
        raise InputError(f"{label}: a study is a YAML file of keys and values. See 'spiralign studies demo'.")
    if is_file:
        values = {"name": Path(label).stem} | _anchored(values, Path(label).parent)
    for key, value in (changes or {}).items():
        values = _changed(values, key.split("."), value, key)
    if "experiments" in values:  # there is no model or survey to swap
        kept = {key: value for key, value in values.items() if key not in ("model", "survey")}
        return MarketStudy.checked(kept, label)
    return Study.checked(_anchored(values, Path.cwd()), label)
