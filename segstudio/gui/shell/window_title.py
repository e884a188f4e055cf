"""The title of the main window."""

from collections.abc import Callable

from segstudio.core.records import ImageKey
from segstudio.gui.state.image_state import ImageState


def format_window_title(image_state: ImageState, get_target_key: Callable[[], ImageKey | None], is_lesson: bool) -> str:
    """Return the title for the open image. `get_target_key` is called only for a projection, which has no path."""
    product = "SegStudio lesson" if is_lesson else "SegStudio"
    if (image := image_state.image) is None:
        return product
    name = image.name if image.path else "Pasted image"
    if (projection := image_state.projection) and (key := get_target_key()):
        name = f"{projection.title} of {key.path.rpartition('/')[2]}"
    return f"{name.replace('[*]', '[*][*]')} – {product}"
