"""A placeholder for the method of a stored result whose plug-in is unavailable."""

from collections.abc import Mapping
from dataclasses import dataclass, make_dataclass
from typing import Any, NoReturn

from segstudio.core.errors import ParameterError
from segstudio.core.parameters import Choice, Number, collect_parameters, param
from segstudio.engine.pipeline.method import CommonParams, Method
from segstudio.engine.registry.methods import ALL_METHODS

_REGION_COUNT = Number(1, 2**31 - 1, is_integer=True, log=True)


@dataclass(frozen=True)
class _StoredValue(Choice):
    """The kind of a parameter whose declaration is unavailable. It accepts any value unchanged."""

    def parse(self, name: str, value: Any) -> Any:
        return value


def create_placeholder_method(name: str, parameters: Mapping[str, Any], has_tree: bool) -> Method[Any]:
    """Return a method `name` that accepts the stored `parameters`, and whose `run` says that it is unavailable.

    If `has_tree`, its results can still be cut at another number of regions.
    """
    if name in ALL_METHODS:
        reason = f"The installed version of the method {name!r} does not accept the parameters of this run."
    else:
        reason = ALL_METHODS.get_failure(name) or f"The method {name!r} is not installed."
    message = f"{reason} Install the plug-in that made this run, or choose another method."

    def raise_unavailable(*_: object) -> NoReturn:
        raise ParameterError(message)

    fields = {
        key: param(None, _StoredValue({str(value): message}), key.replace("_", " ").capitalize(), message)
        for key, value in parameters.items()
        if key not in collect_parameters(CommonParams)
    }
    # Every method has a granularity parameter, and only a tree's is known by name.
    fields["regions"] = param(parameters.get("regions"), _REGION_COUNT, "Regions", message, granularity=True)
    params_type = make_dataclass(
        "StoredParams", [(key, Any, field) for key, field in fields.items()], bases=(CommonParams,), frozen=True
    )
    return Method(
        name,
        f"{name} (unavailable)",
        message,
        params_type,
        raise_unavailable,
        presets={},
        get_max_regions=(lambda params, _: params.regions) if has_tree else None,
        explain_pages=("merge_tree",) if has_tree else (),
        is_plugin=True,
    )
