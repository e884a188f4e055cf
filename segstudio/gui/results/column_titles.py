"""The display titles of the region statistics columns."""

from segstudio.core.image import Image
from segstudio.engine.measure.column_names import format_physical_column_name


def get_statistic_titles(image: Image) -> dict[str, str]:
    """Return the title of each statistics column to display for `image`, by column name, in display order."""
    titles = {"label": "Label", "area": "Area (px)"}
    if pixel_size := image.pixel_size:
        titles[format_physical_column_name("area", pixel_size) + "2"] = f"Area ({pixel_size.unit}²)"
        length_columns = ["diameter", "width", "height", *["perimeter"] * (pixel_size.x == pixel_size.y)]
        titles |= {
            format_physical_column_name(name, pixel_size): f"{name.capitalize()} ({pixel_size.unit})"
            for name in length_columns
        }
    titles["area_percent"] = "Area (%)"
    titles |= _get_channel_titles(image, "mean", "Mean")
    titles |= {name: name.capitalize() for name in ("pieces", "perimeter", "eccentricity", "solidity")}
    titles |= {"centroid_x": "Centroid x", "centroid_y": "Centroid y"}
    titles |= {"x0": "Box left", "y0": "Box top", "x1": "Box right", "y1": "Box bottom"}
    titles |= (
        _get_channel_titles(image, "std", "SD")
        | _get_channel_titles(image, "min", "Min")
        | _get_channel_titles(image, "max", "Max")
    )
    if not image.is_multichannel:
        titles |= {"mean_lab_l": "Mean L*", "mean_lab_a": "Mean a*", "mean_lab_b": "Mean b*"}
    return titles


def _get_channel_titles(image: Image, statistic: str, title: str) -> dict[str, str]:
    return {
        f"{statistic}_{key}": f"{title} {name}"
        for key, name in zip(image.channel_keys, image.channel_names, strict=True)
    }
