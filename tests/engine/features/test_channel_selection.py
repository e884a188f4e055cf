"""Channel names, stains, and the parameter `channels`."""

import numpy as np
import pytest
import tifffile
from skimage.color import rgb2hed

import segstudio
from segstudio.core.channel_names import format_channels
from segstudio.core.errors import ImageError, ParameterError
from segstudio.core.image import Image
from segstudio.core.parameters import Channels
from segstudio.engine.features.channel_selection import find_channel_indices, list_selectable_channels, select_channels
from segstudio.engine.features.stains import compute_stain_densities, is_stained
from segstudio.engine.runtime.context import RunContext
from tests.stained_images import DAB, HAEMATOXYLIN, create_disc_labels, render_fluorescence, render_stains

LABELS = create_disc_labels()
STAINED_PIXELS = render_stains((0.5 * (LABELS % 2), HAEMATOXYLIN), (0.7 * (LABELS == 2), DAB))
PIXELS = np.random.default_rng(0).integers(1, 256, (20, 24, 3), np.uint8)


def create_named_image(*names):
    return Image(np.zeros((4, 4, len(names))), separate_channels=True, stored_channel_names=names)


def test_stain_densities_match_scikit_image():
    # scikit-image divides optical densities by 6, that of its lowest transmittance.
    expected = 6 * rgb2hed(PIXELS)
    assert np.allclose(compute_stain_densities(Image(PIXELS)), expected, atol=1e-4)
    assert np.allclose(compute_stain_densities(Image(PIXELS.astype(np.uint16) * 257)), expected, atol=1e-4)
    assert np.allclose(segstudio.features(PIXELS, "stains"), 100 * expected, atol=1e-2)


def test_is_stained_accepts_only_bright_field_in_stain_colours():
    assert list_selectable_channels(Image(STAINED_PIXELS))[3:] == ("Haematoxylin", "Eosin", "DAB")
    assert not is_stained(Image(STAINED_PIXELS, separate_channels=True))
    assert not is_stained(Image(STAINED_PIXELS[..., [0, 0, 0]]))
    assert not is_stained(Image(render_fluorescence(LABELS == 1, LABELS == 2, LABELS > 0)))
    assert not is_stained(Image(render_stains((LABELS > 0, (0.6, 0.1, 0.6)))))


def test_select_channels_returns_stain_densities():
    selected = select_channels(Image(STAINED_PIXELS), "DAB + hematoxylin", RunContext())
    assert selected.channel_names == ("Haematoxylin", "DAB")
    assert np.allclose(selected.pixels, 6 * rgb2hed(STAINED_PIXELS)[..., [0, 2]], atol=1e-4)
    result = segstudio.segment(STAINED_PIXELS, "kmeans", clusters=2, channels="dab")
    assert np.mean((result.labels == result.labels[LABELS == 2][40]) == (LABELS == 2)) > 0.995
    with pytest.raises(ImageError, match="either colour channels or stains; got red"):
        select_channels(Image(STAINED_PIXELS), "red+dab", RunContext())


def test_select_channels_accepts_stain_of_empty_slide():
    assert select_channels(Image(np.full((8, 8, 3), 255, np.uint8)), "DAB", RunContext()).pixels.max() == 0


@pytest.mark.parametrize(
    ("value", "expected"),
    [("dapi", [1]), ("CD3++DAPI", [0, 1]), (["DAPI", 1], [0, 1]), ("405", [2]), ("3, 1", [0, 2]), ("blue", [3])],
)
def test_channels_parameter_accepts_names_and_numbers(value, expected):
    image = create_named_image("CD3+", "DAPI", "405", "Blue")
    assert find_channel_indices(image, Channels().parse("channels", value)) == expected


@pytest.mark.parametrize("value", ["", "+", "0", "-1", "1.5", "DAPI+0", 1.0, True, [], [None], "a\nb"])
def test_channels_parameter_rejects_invalid_value(value):
    with pytest.raises(ParameterError, match="channels must be channel names or numbers"):
        Channels().parse("channels", value)


def test_colour_words_mean_first_three_channels_only_without_stored_names():
    assert find_channel_indices(Image(PIXELS, separate_channels=True), "blue+red") == [0, 2]
    with pytest.raises(ImageError, match=r"no channel named blue\. Its channels are DAPI, GFP, RFP\."):
        find_channel_indices(create_named_image("DAPI", "GFP", "RFP"), "blue")


@pytest.mark.parametrize("names", [("0", "1", "2"), ("2", "1", "+"), ("a", "b", "a+b"), ("a,0", "CD3+", "ß")])
@pytest.mark.parametrize("indices", [[0], [1], [2], [0, 1], [1, 2]])
def test_format_channels_round_trips_any_names(names, indices):
    channels = Channels().parse("channels", format_channels(indices, names))
    assert find_channel_indices(create_named_image(*names), channels) == indices


def test_channel_names_are_unique_and_follow_crop_and_selection():
    image = create_named_image("GFP", "gfp", "", " a\nb ")
    assert image.channel_names == image.crop(np.s_[:2, :2]).channel_names == ("GFP", "gfp (2)", "Channel 3", "a b")
    assert image.select_channels([2, 3]).channel_names == ("gfp (2)", "Channel 3")
    assert Image(PIXELS).select_channels([3]).channel_names == ("Blue",)
    assert Image(PIXELS[..., 0]).channel_names == ("Grey",)
    with pytest.raises(ImageError, match="one name for each of 3 channels"):
        Image(PIXELS, stored_channel_names=("DAPI",))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["DAPI\nexposure=5", "GFP"] * 2, ("DAPI", "GFP")),
        (["a", "b", "c", "d"], ("Channel 1", "Channel 2")),
        (["c:1/2 - cells.czi", "c:2/2 - cells.czi"] * 2, ("Channel 1", "Channel 2")),
    ],
)
def test_open_image_reads_imagej_labels_that_all_planes_share(tmp_path, labels, expected):
    metadata = {"axes": "ZCYX", "Labels": labels}
    tifffile.imwrite(path := tmp_path / "a.tif", np.zeros((2, 2, 8, 8), np.uint8), imagej=True, metadata=metadata)
    assert segstudio.open_image(path, plane=1).channel_names == expected


def test_open_image_reads_channel_names_of_each_ome_series(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as writer:
        for channel in ({"Name": ["DAPI", "GFP"]}, {"Name": ["", "Cy5"]}, {}):
            writer.write(np.zeros((2, 8, 8), np.uint8), metadata={"axes": "CYX", "Channel": channel})
    names = [segstudio.open_image(path, plane).channel_names for plane in range(3)]
    assert names == [("DAPI", "GFP"), ("Channel 1", "Cy5"), ("Channel 1", "Channel 2")]


def test_batch_finds_named_channel_in_any_order_and_reports_image_without_it(cli, tmp_path):
    (tmp_path / "images").mkdir()
    planes = dict(zip(("DAPI", "GFP", "RFP"), render_fluorescence(LABELS > 0, LABELS == 1, LABELS == 2).T, strict=True))
    for stem, names in {"a": ["DAPI", "GFP"], "b": ["GFP", "DAPI"], "c": ["RFP", "GFP"]}.items():
        pixels = np.stack([planes[name] for name in names])
        tifffile.imwrite(f"images/{stem}.tif", pixels, imagej=True, metadata={"axes": "CYX", "Labels": names})
    exit_code, output, errors = cli("run images --out out --method watershed --channels dapi")
    assert exit_code == 1
    assert (output + errors).count(f"{LABELS.max()} regions") == 2
    assert "c.tif has no channel named dapi. Its channels are RFP, GFP." in errors
