"""The published models that suggestions need."""

from segstudio.engine.dino.model import DINO_MODEL
from segstudio.engine.sam.model import SAM_MODEL

SUGGESTION_MODELS = (SAM_MODEL, DINO_MODEL)
