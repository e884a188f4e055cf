"""Validating the declaration of a plug-in's method."""

import re
from dataclasses import fields, replace
from typing import Any

from segstudio.core.parameters import Choice, File, Number, collect_parameters
from segstudio.engine.pipeline.method import LEVELS, CommonParams, FeatureParams, Method, ResourceEstimate

RESERVED_PARAMETER_NAMES = frozenset(
    {
        *("count", "format", "help", "image", "inputs", "jobs", "method", "methods", "out", "parameter_names"),
        *("pixel_size", "plane", "rank_by", "recipe", "scheduler", "sweep", "truth", "view"),
        *("box", "link", "link_overlap", "projection"),
        *("class", "class_name", "project", "reclassify", "segstudio_version", "steps"),
    }
)
"""The other arguments of `segstudio run`, `count` and `compare`, and of `segstudio.segment`."""

# The other pages replay a built-in algorithm with its own parameters.
_PLUGIN_EXPLAIN_PAGES = ("merge_tree",)


def prepare_plugin_method(name: str, method: object) -> Method[Any]:
    """Return `method` marked as a plug-in. Raise TypeError, ValueError or ParameterError if it is invalid."""
    if not isinstance(method, Method):
        raise TypeError(f"the entry point must be a Method; got {type(method).__name__}")
    if method.name != name:
        raise ValueError(f"name must equal the entry point's name {name!r}; got {method.name!r}")
    if not all(isinstance(text, str) and text for text in (method.title, method.summary)):
        raise TypeError(f"title and summary must be non-empty strings; got {method.title!r} and {method.summary!r}")
    _check_parameters(method)
    _check_presets(method)
    _check_tree_support(method)
    return replace(method, is_plugin=True)


def _check_parameters(method: Method[Any]) -> None:
    params_type = method.params_type
    if not (isinstance(params_type, type) and issubclass(params_type, CommonParams)):
        raise TypeError(f"params_type must be a subclass of CommonParams; got {params_type!r}")
    if "__dataclass_fields__" not in vars(params_type) or not all(field.metadata for field in fields(params_type)):
        raise TypeError("params_type must be a @dataclass(frozen=True) whose fields all come from param()")
    base_type = FeatureParams if issubclass(params_type, FeatureParams) else CommonParams
    inherited = collect_parameters(base_type)
    for name, parameter in method.parameters.items():
        if name in inherited:
            if parameter.kind != inherited[name].kind:
                raise ValueError(f"the inherited parameter {name!r} must keep its kind")
        elif name in RESERVED_PARAMETER_NAMES or hasattr(base_type, name):
            raise ValueError(f"the parameter name {name!r} is reserved for an option of SegStudio")
        elif not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise ValueError(f"the parameter name {name!r} must be lower-case ASCII, so that it can be a flag")
        elif not isinstance(kind := parameter.kind, Number | Choice | File):
            raise TypeError(f"the kind of {name!r} must be a Number, a Choice or a File; got {kind!r}")
    if (regions := method.parameters.get("regions")) and not (
        isinstance(regions.kind, Number) and regions.kind.is_integer and regions.kind.low >= 1
    ):
        raise ValueError(f"a parameter named 'regions' must be a whole Number from 1 or more; got {regions.kind!r}")
    granularity_kinds = [parameter.kind for parameter in method.parameters.values() if parameter.granularity]
    if len(granularity_kinds) != 1 or not isinstance(granularity_kinds[0], Number):
        raise ValueError(f"exactly one parameter, a Number, must have granularity=True; got {granularity_kinds}")


def _check_presets(method: Method[Any]) -> None:
    if not method.presets.keys() <= LEVELS.keys():
        raise ValueError(f"the keys of presets must be among {list(LEVELS)}; got {list(method.presets)}")
    method.validate_overrides({name: parameter.default for name, parameter in method.parameters.items()})
    for level in LEVELS:
        method.validate_overrides(method.presets.get(level, {}))
        estimate = method.estimate_resources(method.resolve_params({"level": level}))
        if not (isinstance(estimate, ResourceEstimate) and min(estimate.auto_megapixels, estimate.bytes_per_pixel) > 0):
            raise ValueError(f"estimate_resources must return a positive ResourceEstimate; got {estimate!r}")


def _check_tree_support(method: Method[Any]) -> None:
    if method.builds_tree and (method.granularity.name != "regions" or method.granularity.advanced):
        raise ValueError("get_max_regions requires a granularity parameter that is named 'regions' and not advanced")
    if method.choose_region_count and not (method.builds_tree and "threshold" in method.parameters):
        raise ValueError("choose_region_count requires get_max_regions and a parameter named 'threshold'")
    if not set(method.explain_pages) <= set(_PLUGIN_EXPLAIN_PAGES if method.builds_tree else ()):
        raise ValueError(
            f"explain_pages may hold only {_PLUGIN_EXPLAIN_PAGES}, with get_max_regions; got {method.explain_pages!r}"
        )
