"""The base of every config section: frozen, finite, and strict about its keys."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from spiralign.errors import InputError, suggestion


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            for key in values:
                if key not in keys and key not in cls.model_fields:
                    raise ValueError(f"unknown key '{key}'. {suggestion(str(key), keys)}")
        return values

    @classmethod
    def checked(cls, values: Mapping[str, Any], source: str = "") -> Self:
        """Validate `values`; the first fault becomes an InputError that names `source` and the key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].removeprefix("Value error, ")
            if fault["type"] not in ("value_error", "missing"):
                cause = f"{cause}, not {fault['input']!r:.80}."
            key = ".".join(map(str, fault["loc"]))
            raise InputError(": ".join(filter(None, (source, key, cause)))) from None
