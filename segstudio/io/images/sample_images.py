"""The sample images: photographs that scikit-image installs, and generated images with ground truth."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from segstudio.paths import get_resource_path

SAMPLE_FILES = {
    "Coffee": "coffee.png",
    "Astronaut": "astronaut.png",
    "Cat": "chelsea.png",
    "Rocket": "rocket.jpg",
    "Motorcycle": "motorcycle_left.png",
    "Coins": "coins.png",
    "Cameraman": "camera.png",
    "Stained tissue": "ihc.png",
    "Retina": "retina.jpg",
}
FACTOR_SAMPLE_TITLES = {
    "proximity": "Gestalt: Proximity",
    "similarity": "Gestalt: Similarity",
    "common_fate": "Gestalt: Common fate",
    "symmetry": "Gestalt: Symmetry",
    "parallelism": "Gestalt: Parallelism",
    "closure": "Gestalt: Closure",
    "common_region": "Gestalt: Common region",
    "continuity": "Gestalt: Continuity",
}
GENERATED_SAMPLE_FILES = {
    "Shapes": "shapes.png",
    "Ambiguous scene": "ambiguous_scene.png",
    "Fluorescence nuclei": "fluorescence_nuclei.png",
} | {title: factor + (".tif" if factor == "common_fate" else ".png") for factor, title in FACTOR_SAMPLE_TITLES.items()}
"""The files that packaging/generate_samples.py writes, by title."""
DEFAULT_SAMPLE = "Coffee"


@cache
def get_sample_directory() -> Path:
    """Return scikit-image's data directory without importing the package, whose loader may access the network."""
    spec = find_spec("skimage")
    assert spec is not None
    assert spec.origin is not None
    return Path(spec.origin).parent / "data"


def get_sample_path(name: str) -> Path:
    """Return the path of the sample image `name`, a key of SAMPLE_FILES or GENERATED_SAMPLE_FILES."""
    if name in GENERATED_SAMPLE_FILES:
        return _get_generated_directory() / GENERATED_SAMPLE_FILES[name]
    return get_sample_directory() / SAMPLE_FILES[name]


def get_sample_truth_path(image_path: Path) -> Path | None:
    """Return the ground truth file of the first plane of `image_path`, or None unless it is a generated sample."""
    if image_path.parent == _get_generated_directory() and image_path.name in GENERATED_SAMPLE_FILES.values():
        return image_path.parent / "truth" / f"{image_path.stem}_generated.mat"
    return None


def is_factor_truth_path(path: Path) -> bool:
    """Return whether `path` is the ground truth of a Gestalt factor's sample, whose background is void."""
    return path.resolve() in (get_sample_truth_path(get_sample_path(title)) for title in FACTOR_SAMPLE_TITLES.values())


def is_sample_directory(directory: Path) -> bool:
    """Return whether `directory` holds samples. It belongs to the installation, so nothing may be saved there."""
    return directory in (get_sample_directory(), _get_generated_directory())


@cache
def _get_generated_directory() -> Path:
    return get_resource_path("samples").resolve()
