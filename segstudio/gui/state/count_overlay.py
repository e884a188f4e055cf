"""The objects of a counted slide, as the panes draw them."""

from dataclasses import dataclass

import numpy as np

from segstudio.core.arrays import Array, Bools
from segstudio.core.mask_batch import MaskBatch
from segstudio.engine.rendering.compositor import LineStyle
from segstudio.engine.rendering.object_layer import ObjectLayer
from segstudio.engine.rendering.viewport import Viewport
from segstudio.services.runs.recipe import Recipe


@dataclass(frozen=True, eq=False)
class CountOverlay:
    """A pane whose recipe is `recipe` draws these objects instead of its run on the working region."""

    recipe: Recipe
    layer: ObjectLayer
    colours: Array
    """The uint32 0xRRGGBB colour of each object."""
    is_selected: Bools

    @classmethod
    def from_masks(cls, recipe: Recipe, masks: MaskBatch, colours: Array) -> CountOverlay:
        """Index `masks` for drawing. Call this on a worker thread."""
        return cls(recipe, ObjectLayer.from_masks(masks), colours, np.zeros(len(colours), bool))

    def composite_objects(self, background: Array, viewport: Viewport, opacity: float, line: LineStyle) -> Array:
        """Return the packed ARGB `background` of `viewport` with the objects, filled at `opacity`."""
        return self.layer.composite_visible_objects(background, viewport, self.colours, self.is_selected, opacity, line)
