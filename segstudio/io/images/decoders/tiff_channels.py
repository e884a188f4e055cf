"""The channel names in a TIFF's OME or ImageJ metadata."""

import re
from typing import Any

from segstudio.io.images.decoders.tiff_series import TiffSeries

# Bio-Formats labels each slice with its position and file name, as in "c:1/3 z:1/9 - cells.czi".
_POSITION_LABEL = re.compile(r"[czt]:\d+")


def read_channel_names(series: TiffSeries, imagej_metadata: dict[str, Any]) -> tuple[str, ...]:
    """Return the name of each channel of `series`, which is "" if it has none, or () if the metadata lists none.

    ImageJ has a label for each slice, with channels varying fastest. It is a channel's name if all planes share it.
    The label of a lone slice is usually its file's name, and is ignored.
    """
    channel_count = series.get_axis_size("C")
    if series.ome_pixels is not None:
        names = tuple(channel.get("Name", "").strip() for channel in series.ome_pixels.findall("{*}Channel"))
        return names if len(names) == channel_count else ()
    labels = imagej_metadata.get("Labels")
    if channel_count == 1 or not isinstance(labels, list) or not labels or len(labels) % channel_count:
        return ()
    # ImageJ appends an imported slice's metadata to its label, after a line break.
    titles = [str(label).partition("\n")[0].strip() for label in labels]
    if titles[channel_count:] != titles[:-channel_count]:
        return ()
    return tuple("" if _POSITION_LABEL.match(title) else title for title in titles[:channel_count])
