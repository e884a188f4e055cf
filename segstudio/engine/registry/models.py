"""The table of published models, and their lookup by name."""

from segstudio.core.errors import create_unknown_name_error
from segstudio.engine.dino.model import DINO_MODEL
from segstudio.engine.pretrained.model_spec import ModelSpec
from segstudio.engine.sam.model import SAM_MODEL

PUBLISHED_MODELS = {"sam": SAM_MODEL, "dinov2": DINO_MODEL}
"""Every model that SegStudio can download, by its name on the command line."""


def find_model(name: str) -> ModelSpec:
    """Return the model whose short name or repository is `name`. Raise ParameterError if there is none."""
    models = PUBLISHED_MODELS | {model.repository: model for model in PUBLISHED_MODELS.values()}
    if name not in models:
        raise create_unknown_name_error("model", name, models)
    return models[name]
