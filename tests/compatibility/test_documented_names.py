"""Every name in the released manual still exists, with the same keywords."""

import inspect
import re

import numpy as np
import pytest
from PIL import Image

import segstudio
from tests.sample_images import create_disc_image

FUNCTION_SIGNATURES = {
    "open_image": "source, plane=0, pixel_size=None",
    "segment": "image, method='gestalt', **parameters",
    "features": "image, features='lab', spatial_weight=0, sigma=0",
    "score": "result, truth=None",
    "train": "data, out, truth=None, steps=None, seed=0",
    "load_recipe": "path",
    "export": "result, path, format=None, regions=None",
    "export_objects": "result, out, format, regions=None, **options",
    "open_project": "path",
    "Cutout": "image, method='grabcut', mask=None, model=None",
    "Segmentation.cut": "self, regions=None, height=None",
    "Segmentation.inspect": "self, label",
    "Cutout.box": "self, x0, y0, x1, y1",
    "Cutout.click": "self, x, y, include=True",
    "Cutout.stroke": "self, points, include=True, width=1",
    "Cutout.reset": "self, mask=None",
    "Cutout.save": "self, path",
}
PROJECT_SIGNATURES = {
    "add_object": "image, mask, class_name, plane=0",
    "objects": "image, plane=0",
    "remove_object": "image, object_id, plane=0",
    "state": "image, plane=0",
    "set_state": "image, state, plane=0",
    "relink": "old, new",
    "export": "format, out, images=None, objects=None, **options",
    "import_annotations": "path, format=None, replace=False, skip_missing=False, by_class=False, split_parts=False",
}
ATTRIBUTES = {
    "image": "pixels valid planes plane pixel_size.x pixel_size.y pixel_size.unit",
    "result": "labels count stats tree.costs tree.heights tree.ncuts parameters working_shape seconds",
    "region": "channels.counts texture.energies texture.directions neighbours",
    "scores": "covering rand_index adjusted_rand_index variation_of_information splitting merging boundary_precision "
    "boundary_recall boundary_f achievable_accuracy iou dice object_f1 regions explained_variance as_dict",
    "cutout": "mask undo prepare rgba",
    "project": "undo images classes path",
    "object": "id class_name box area mask",
    "receipt": "images objects lowest_iou notes losses",
    "loss": "image object class_name kind detail iou",
    "import_report": "format images objects notes",
}
COMMAND_FLAGS = {
    "run": "out method recipe format plane pixel-size jobs scheduler",
    "compare": "out method methods sweep truth view count",
    "score": "truth json",
    "tune": "truth out seconds methods score model",
    "train": "out truth steps seed",
    "export": "format out copy-images only-finished validation seed by-class polygons simplify",
    "import": "format replace skip-missing by-class split-parts preview",
}


@pytest.fixture(scope="module")
def documented_objects(tmp_path_factory):
    """Return an instance of each documented type, created through documented keywords, by its key in ATTRIBUTES."""
    directory, export_directory = tmp_path_factory.mktemp("images"), tmp_path_factory.mktemp("export")
    pixels, truth = create_disc_image(48, 64)
    Image.fromarray(pixels).save(directory / "a.png")
    pixel_size = segstudio.PixelSize(x=0.25, y=0.25, unit="µm")
    image = segstudio.Image(pixels, valid=truth < 6, separate_channels=True, pixel_size=pixel_size)
    result = segstudio.segment(pixels, "ncut")
    export_options = {"copy_images": True, "only_finished": False, "validation": 0, "seed": 0, "simplify": 3}
    with segstudio.open_project(directory) as project:
        project.add_object("a.png", truth > 0, "disc")
        receipt = project.export("yolo", export_directory, **export_options)
        yield {
            "image": image,
            "result": result,
            "region": result.inspect(1),
            "scores": segstudio.score(result, truth),
            "cutout": segstudio.Cutout(pixels),
            "project": project,
            "object": project.objects("a.png")[0],
            "receipt": receipt,
            "loss": receipt.losses[0],
            "import_report": project.import_annotations(export_directory),
        }


def get_attribute(owner, dotted_name):
    for name in dotted_name.split("."):
        owner = getattr(owner, name)
    return owner


def assert_signature_starts_with(function, expected):
    parameters = [
        str(parameter.replace(annotation=parameter.empty))
        for parameter in inspect.signature(function).parameters.values()
    ]
    assert parameters[: expected.count(",") + 1] == expected.split(", ")


@pytest.mark.parametrize(("name", "expected"), FUNCTION_SIGNATURES.items())
def test_function_keeps_its_parameters(name, expected):
    assert_signature_starts_with(get_attribute(segstudio, name), expected)


def test_project_methods_keep_their_parameters(documented_objects):
    for name, expected in PROJECT_SIGNATURES.items():
        assert_signature_starts_with(getattr(documented_objects["project"], name), expected)


def test_documented_attributes_exist(documented_objects):
    values = {
        f"{owner}.{name}": get_attribute(documented_objects[owner], name)
        for owner, names in ATTRIBUTES.items()
        for name in names.split()
    }
    assert (values["object.class_name"], values["loss.class_name"], values["loss.object"]) == ("disc", "disc", 1)
    assert np.array_equal(values["object.mask"], create_disc_image(48, 64)[1] > 0)
    assert set(documented_objects["scores"].as_dict()) == set(ATTRIBUTES["scores"].split()) - {"as_dict"}


@pytest.mark.parametrize("name", ["ImageError", "ParameterError", "ProjectError", "AnnotationError", "ExportError"])
def test_error_type_is_a_segstudio_error(name):
    assert issubclass(getattr(segstudio, name), segstudio.SegStudioError)


@pytest.mark.parametrize(("command", "flags"), COMMAND_FLAGS.items())
def test_command_keeps_its_flags(cli, command, flags):
    exit_code, help_text, _ = cli(f"{command} --help")
    assert exit_code == 0
    assert set(flags.split()) <= set(re.findall(r"--([a-z][\w-]*)", help_text))
