"""The table of cut-out backends."""

from collections.abc import Callable

from segstudio.core.errors import ParameterError, create_unknown_name_error
from segstudio.engine.cutout.grabcut.backend import GrabCutBackend
from segstudio.engine.cutout.prompts import CutoutBackend
from segstudio.engine.cutout.sam.backend import SamBackend

CUTOUT_BACKENDS: dict[str, type[CutoutBackend]] = {"grabcut": GrabCutBackend, "sam": SamBackend}


def create_backend(name: str, model_location: str | None = None) -> CutoutBackend:
    """Return an instance of the backend `name`, which loads the local directory `model_location` if that is set.

    Raise ParameterError if `name` is unknown, or if `model_location` is set and the backend has no model.
    """
    if name not in CUTOUT_BACKENDS:
        raise create_unknown_name_error("cut-out method", name, CUTOUT_BACKENDS)
    if model_location is None:
        return CUTOUT_BACKENDS[name]()
    if CUTOUT_BACKENDS[name].model is None:
        alternatives = " or ".join(repr(key) for key, backend in CUTOUT_BACKENDS.items() if backend.model)
        raise ParameterError(
            f"method={name!r} takes no model; got model={model_location!r}. Omit model, or pass method={alternatives}."
        )
    constructor: Callable[..., CutoutBackend] = CUTOUT_BACKENDS[name]
    return constructor(model_location)
