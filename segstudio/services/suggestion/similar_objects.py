"""Find similar on an ordinary image, or on one region of a slide."""

from collections.abc import Sequence

from segstudio.core.mask import Mask
from segstudio.core.slide import Plane, PlaneRegion, Slide
from segstudio.engine.masks.boxes import contains_box
from segstudio.engine.masks.region_mapping import convert_mask_to_region
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion import similarity
from segstudio.engine.suggestion.types import Suggestion
from segstudio.services.suggestion.slide_search import SlideScale, convert_suggestions_to_plane, list_labelled_crops

_MAX_SLIDE_TILE_COUNT = 12


class SlideFinder:
    """A SimilarObjectFinder for `region` of `slide`, whose masks are in the slide's pixels.

    If `region` contains none of `examples`, they are learned from a crop around the last one.
    """

    def __init__(self, slide: Slide, region: PlaneRegion, examples: Sequence[Mask], context: RunContext) -> None:
        self._region, self._shape = region, slide.shape
        inner_examples = (mask for mask in examples if contains_box(region.box, mask.box))
        masks: Sequence[Mask] = list(filter(None, (convert_mask_to_region(mask, region) for mask in inner_examples)))
        crop = None
        if not masks:
            scale = SlideScale.from_masks(examples)
            [crop] = list_labelled_crops(slide, scale, examples, [0] * len(examples), (), True, max_count=1)
            masks = crop.masks
        self._finder = similarity.SimilarObjectFinder(
            slide.read_region(region), masks, context, example_crop=crop, max_tile_count=_MAX_SLIDE_TILE_COUNT
        )

    def rank_objects(self, negatives: Sequence[Mask], context: RunContext) -> list[Suggestion]:
        """Return the objects that are neither examples nor `negatives`, by descending score."""
        ranked = self._finder.rank_objects([convert_mask_to_region(mask, self._region) for mask in negatives], context)
        return convert_suggestions_to_plane(ranked, self._region, self._shape)


type Finder = similarity.SimilarObjectFinder | SlideFinder


def create_finder(plane: Plane, region: PlaneRegion | None, examples: Sequence[Mask], context: RunContext) -> Finder:
    """Return the finder of objects like `examples` in `plane`. A slide needs the `region` to search."""
    if not isinstance(plane, Slide):
        return similarity.SimilarObjectFinder(plane, examples, context)
    assert region is not None
    return SlideFinder(plane, region, examples, context)
