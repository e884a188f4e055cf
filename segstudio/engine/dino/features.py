"""The DINOv2 features of a box of an image, cached on disk."""

from segstudio.core.arrays import Bytes, Floats
from segstudio.core.image import Image
from segstudio.engine.dino.model import DINO_MODEL, INPUT_SIZE, WEIGHTS_FILE, get_graph_path
from segstudio.engine.masks.boxes import get_box_slices
from segstudio.engine.pretrained.graph import get_gpu_providers
from segstudio.engine.pretrained.weights_file import WeightsFile
from segstudio.engine.runtime.array_cache import ArrayCache
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.colours import render_colours, resize_colours
from segstudio.engine.sam.crop import CropBox

_disk_cache = ArrayCache("dinov2-features", 2**29)


def compute_patch_features(image: Image, box: CropBox, context: RunContext) -> Floats:
    """Return (GRID_SIZE, GRID_SIZE, FEATURE_COUNT): a unit vector for each patch of `box`, stretched to a square.

    Raise ModelError if the model is missing or damaged; nothing is downloaded.
    """
    return encode_colours(render_colours(image, get_box_slices(box), context), context)


def encode_colours(colours: Bytes, context: RunContext) -> Floats:
    """Like `compute_patch_features`, for (H, W, 3) display `colours` of any size."""
    colours = resize_colours(colours, *(min(length, INPUT_SIZE) for length in colours.shape[1::-1]))
    colours = resize_colours(colours, INPUT_SIZE, INPUT_SIZE)
    graph_path = get_graph_path(is_quantized=not get_gpu_providers())
    weights = WeightsFile.from_path(DINO_MODEL.find_directory(None) / WEIGHTS_FILE)
    return weights.encode_colours(graph_path, colours, _disk_cache, context)[0]
