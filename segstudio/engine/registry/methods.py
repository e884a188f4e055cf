"""The registry of methods."""

import copyreg
from typing import Any

from segstudio.core.registry import Registry
from segstudio.engine.methods import (
    agglomerative,
    felzenszwalb,
    gestalt,
    grouping,
    kmeans,
    meanshift,
    mrf,
    ncut,
    nuclei,
    sam,
    slic,
    spectral,
    watershed,
)
from segstudio.engine.pipeline.method import Method
from segstudio.engine.registry.plugin_method import prepare_plugin_method

METHODS: dict[str, Method[Any]] = {
    module.METHOD.name: module.METHOD
    for module in (
        gestalt,
        agglomerative,
        felzenszwalb,
        meanshift,
        slic,
        kmeans,
        ncut,
        spectral,
        mrf,
        watershed,
        grouping,
    )
}
"""The built-in methods, which the "every method" preset, the default search and the warm-up use."""
ALL_METHODS = Registry[Method[Any]](
    "segstudio.methods",
    METHODS | {module.METHOD.name: module.METHOD for module in (nuclei, sam)},
    prepare_plugin_method,
)
"""METHODS plus the methods of neural networks and of plug-ins, which run only when they are named."""
DEFAULT_METHOD = "gestalt"


def find_method(name: str) -> Method[Any]:
    """Return the method `name`, ignoring case. Raise ParameterError if it is unknown or its plug-in is broken."""
    return ALL_METHODS.find(str(name).strip().lower(), "method")


# A Method holds lambdas, so a Segmentation that is sent to another process refers to its method by name.
copyreg.pickle(Method, lambda method: (find_method, (method.name,)))
