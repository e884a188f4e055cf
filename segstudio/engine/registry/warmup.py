"""Compiling the kernels before they are needed."""

import numpy as np

from segstudio.core.image import Image
from segstudio.core.mask_batch import MaskBatch
from segstudio.engine.cutout.apply_prompt import apply_prompt, create_stroke_prompt
from segstudio.engine.cutout.grabcut.backend import GrabCutBackend
from segstudio.engine.cutout.matting.removal import remove_image_background
from segstudio.engine.cutout.prompts import CutoutState
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.measure.region_table import compute_region_table
from segstudio.engine.pipeline.runner import run_method
from segstudio.engine.regions.contingency import ContingencyTable
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.rendering.colour_matching import match_colours, subsample_labels
from segstudio.engine.rendering.comparison_views import BoundaryConsensus
from segstudio.engine.rendering.compositor import OPAQUE, Layer, LineStyle, composite_masks
from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.rendering.mask_stack import MaskStack
from segstudio.engine.rendering.object_layer import ObjectLayer
from segstudio.engine.rendering.overlay import TRUTH_VIEWS, Overlay, OverlayStyle, ViewMode
from segstudio.engine.rendering.render import RenderOptions, render_result
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.context import RunContext


def warm_up_kernels(context: RunContext) -> None:
    """Compile the kernels by running every method and view on a tiny image, reduced so that edge snapping runs too."""
    image = Image(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))
    results = [run_method(image, method, {"resolution": 0.001}, context) for method in METHODS.values()]
    # The window renders its views on the GUI thread, which must not wait for the compiler.
    pyramid = DisplayPyramid(image, context)
    partition = results[0].partition
    overlay = Overlay.from_partition(partition, pyramid, context)
    contingency_tables = [ContingencyTable.from_labels(results[0].labels, results[0].labels)]
    for view in (ViewMode.CONSENSUS, *TRUTH_VIEWS):
        render_result(
            pyramid,
            overlay,
            RenderOptions(OverlayStyle(view), consensus=BoundaryConsensus([partition]), overlaps=contingency_tables),
            context,
        )
    compute_region_table(image, partition, context, is_extended=True)
    match_colours(partition, [subsample_labels(partition)])
    cutout_state = apply_prompt(image, GrabCutBackend(), CutoutState(), (8, 8, 50, 40), context)
    apply_prompt(
        image, GrabCutBackend(), cutout_state, create_stroke_prompt(image, [(20, 20)], 1, include=False), context
    )
    remove_image_background(image, create_box_mask((16, 12, 48, 36)), context)
    ObjectLayer.from_masks(MaskBatch.from_masks([create_box_mask((0, 0, 1, 1))]))
    masks, colours = MaskStack([create_box_mask((0, 0, 1, 1))], np.ones(1)), np.full(2, OPAQUE, np.uint32)
    composite_masks(
        np.zeros((1, 1), np.uint32),
        Viewport(0, 0, 1, 1, 1),
        masks,
        Layer(colours, colours, LineStyle(1)),
        context,
        clip=(masks, np.zeros(2, bool)),
    )
