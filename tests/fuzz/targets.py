"""Fuzz targets: for each reader, how to build valid files, corrupt them, and exercise the code that reads them.

Each case has its own directory, with the images and project in `photos/` and the files under test in `files/`.
"""

import hashlib
import io
import json
import os
import random
import shutil
import sqlite3
import warnings
import zlib
from collections.abc import Callable
from contextlib import closing, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import tifffile
from PIL import Image
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi
from scipy.io import savemat

import segstudio
from segstudio import paths
from segstudio.__main__ import main
from segstudio.core.records import ImageKey
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.state.settings import WindowSettings
from segstudio.io.project.backups import BACKUP_DIRECTORY_NAME
from segstudio.services.compare.ground_truth import GroundTruth
from segstudio.services.images.loaded_image import LoadedImage
from segstudio.services.project import discovery
from segstudio.services.project.pinned_runs import save_pinned_run
from segstudio.services.project.project import FILE_NAME, Project
from segstudio.services.project.recovery import recover_project
from segstudio.services.project.saved_layout import SavedLayout
from segstudio.services.runs.recipe import Recipe
from tests.fake_tracker import create_frames, create_square, write_stack
from tests.fuzz import derived_files, mutations, pyramids
from tests.io.images import vendor_files
from tests.services.exchange.helpers import FORMATS, IMAGE_SHAPE, annotate_image, create_box_mask, save_image
from tests.services.project.full_project import POLYGON, PROPERTY, SUGGESTION, create_json

MASKS = [
    create_box_mask(2, 3, 12, 12) & ~create_box_mask(5, 5, 8, 8),
    create_box_mask(14, 2, 20, 9) | create_box_mask(22, 12, 30, 20),
    create_box_mask(1, 15, 9, 22),
]
LABELS = sum(mask * np.uint8(label) for label, mask in enumerate(MASKS, 1))
RECIPES = (Recipe("agglomerative", {"regions": 4}), Recipe("kmeans", {"clusters": 3}))
IMAGE_PATH = "photos/a.png"
PROJECT_PATH = f"photos/{FILE_NAME}"


class FuzzTarget(NamedTuple):
    """Three steps, each of which takes the case's directory."""

    build: Callable[[Path], None]
    corrupt: Callable[[random.Random, Path], None]
    exercise: Callable[[Path], list[str]]
    """Reads the files, and returns the message of each SegStudioError."""


def collect_error_messages(*calls):
    """Run `calls`, and return the message of each SegStudioError that they raise.

    Other exceptions propagate, and so does a MemoryError that was wrapped in a SegStudioError.
    """
    messages = []
    for call in calls:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="pydicom")  # This block discards the reader's own filter.
                warnings.simplefilter("error", RuntimeWarning)
                call()
        except segstudio.SegStudioError as error:
            if _is_caused_by_memory_error(error):
                raise MemoryError(error) from error
            messages.append(str(error))
    return messages


def _is_caused_by_memory_error(error):
    return error is not None and (isinstance(error, MemoryError) or _is_caused_by_memory_error(error.__context__))


def run_fuzz_case(name, seed, scratch_directory, targets=None):
    """Run target `name` of `targets` or TARGETS on files corrupted with `seed`, and return the error messages.

    A `seed` of None leaves the files valid. They remain in `scratch_directory / "input"` for inspection.
    """
    target = (targets or TARGETS)[name]
    template_directory = scratch_directory / name
    directory = scratch_directory / "input"
    shutil.rmtree(directory, ignore_errors=True)
    if not template_directory.exists():
        # Built in place, since an export's record holds its project's path.
        save_image(directory / IMAGE_PATH)
        (directory / "files").mkdir()
        target.build(directory)
        directory.rename(template_directory)
    shutil.copytree(template_directory, directory)
    if seed is not None:
        target.corrupt(random.Random(f"{name} {seed}"), directory)
    return target.exercise(directory)


def _corrupt_random_file(random, directory, pattern="files/**/[!.]*"):
    path = random.choice(
        sorted(candidate for candidate in directory.glob(pattern) if candidate.is_file() and candidate.suffix != ".csv")
    )
    path.write_bytes(mutations.mutate_file(random, path.name, path.read_bytes()))


def _build_export(format, directory, **options):
    with segstudio.open_project(directory / "photos") as project:
        annotate_image(project, "a.png", MASKS)
        project.export(format, directory / "files", copy_images=False, **options)


def _build_annotations(format, directory, **options):
    _build_export(format, directory, **options)
    (directory / PROJECT_PATH).unlink()


def _build_sequence_annotations(directory):
    write_stack(directory / "photos/clip.tif", create_frames(2), "TYX")
    with segstudio.open_project(directory / "photos") as project:
        for plane in range(2):
            project.add_object("clip.tif", create_square(plane), "bee", plane)
        project.link_objects("clip.tif")
        project.export("davis", directory / "files", copy_images=False)
    (directory / PROJECT_PATH).unlink()


def exercise_sequence_annotations(directory):
    with segstudio.open_project(directory / "photos") as project:
        return collect_error_messages(lambda: project.import_annotations(directory / "files"))


def _build_third_party_coco(directory):
    _build_annotations("coco", directory, polygons=True)
    data = json.loads((path := directory / "files/annotations/instances_default.json").read_text())
    data["annotations"][0]["segmentation"] = {
        "size": IMAGE_SHAPE,
        "counts": [30, 50, IMAGE_SHAPE[0] * IMAGE_SHAPE[1] - 80],
    }
    data["annotations"][1]["segmentation"] = []
    data["images"][0]["plane"] = 0
    path.write_text(json.dumps(data))


def _build_third_party_labelme(directory):
    points_by_type = {"circle": [[9, 9], [12, 9]], "rectangle": [[1, 2], [8, 9]], "polygon": [[1, 1], [20, 3], [9, 18]]}
    shapes = [
        {"label": "bee", "shape_type": shape_type, "points": points, "group_id": 1}
        for shape_type, points in points_by_type.items()
    ]
    (directory / "files/a.json").write_text(json.dumps({"shapes": shapes}))


def _build_third_party_rois(directory):
    spline = ImagejRoi.frompoints([[2.5, 3.5], [20.0, 4.0], [11.0, 19.0]])
    spline.options |= ROI_OPTIONS.SPLINE_FIT
    oval = ImagejRoi(roitype=ROI_TYPE.OVAL, left=3, top=4, right=19, bottom=15)
    path_segments = np.float32([0, 2, 2, 3, 9, 0, 20, 5, 25, 20, 2, 9, 22, 3, 15, 4])
    curve = ImagejRoi(
        roitype=ROI_TYPE.RECT, right=25, bottom=22, multi_coordinates=path_segments, shape_roi_size=len(path_segments)
    )
    members = {f"{index}.roi": roi.tobytes() for index, roi in enumerate((spline, oval, curve))}
    (directory / "files/a_rois.zip").write_bytes(mutations.encode_zip(members))


def exercise_annotations(directory, **options):
    """Import the annotations in `files/`, read them as ground truth, and return the error messages.

    The ground truth path is the file if there is only one, and otherwise the directory.
    """
    annotation_paths = [
        path for path in (directory / "files").iterdir() if path.name[0] != "." and path.suffix != ".csv"
    ]
    with segstudio.open_project(directory / "photos") as project:
        error_messages = collect_error_messages(lambda: project.import_annotations(directory / "files", **options))
        assert not (error_messages and project.objects("a.png"))
    truth_path = annotation_paths[0] if len(annotation_paths) == 1 else directory / "files"
    return error_messages + _read_ground_truth(truth_path, directory)


def _read_ground_truth(path, directory):
    return collect_error_messages(lambda: GroundTruth.from_file(path, segstudio.open_image(directory / IMAGE_PATH)))


def _build_palette_image(name, directory):
    image = Image.fromarray(LABELS)
    image.putpalette([0, 0, 0, 200, 0, 0, 0, 200, 0, 0, 0, 200])
    image.save(directory / "files" / name)


def _build_mat(directory, **options):
    cells = np.empty((1, 2), object)
    cells[0] = [{"Segmentation": LABELS + np.uint16(shift), "Boundaries": LABELS > 0} for shift in range(2)]
    savemat(directory / "files/a.mat", {"groundTruth": cells}, **options)


def exercise_labels(directory):
    """Read the single label file in `files/` through every API that accepts it, and return the error messages."""
    [path] = (directory / "files").iterdir()
    score_errors = (
        collect_error_messages(lambda: segstudio.score(LABELS, path).covering)
        if path.suffix in (".mat", ".npy")
        else []
    )
    return score_errors + (
        _read_ground_truth(path, directory) if path.suffix == ".mat" else exercise_annotations(directory)
    )


def exercise_pyramid(directory):
    [path] = (directory / "files").iterdir()
    return collect_error_messages(partial(pyramids.read_all_levels, path))


def _copy_video(name, directory):
    shutil.copy(vendor_files.VIDEO_DIRECTORY / name, directory / "files")


def _build_stack(suffix, directory):
    vendor_files.write_stack(directory / "files", suffix)


def _build_dicom_directory(directory):
    for index, pixels in enumerate(vendor_files.STACK[:, 0, :4, :4]):
        vendor_files.write_dicom(directory / f"files/ct/{index}.dcm", pixels.copy(), index, PixelSpacing=[1, 1])


def exercise_planes(directory):
    """Read the header, and the last, middle and first planes, of the single image in `files/`."""
    [path] = (directory / "files").iterdir()

    def read_planes():
        plane_count = segstudio.read_header(path).planes
        for plane in (plane_count - 1, plane_count // 2, 0):
            assert segstudio.open_image(path, plane).intensity_range

    return collect_error_messages(read_planes)


_STEP_TABLES = """
[[steps]]
type = "region"
vertices = [[0, 0], [40.5, 0], [40, 30]]
[[steps]]
type = "classify"
column = "area"
minimum = 8.5
class_name = "large"
"""


def _build_recipes(directory):
    toml_by_method = {
        "gestalt": 'level = "over"\nregions = 9\nmodel = "own.npz"\nresolution = 0.5',
        "nuclei": _STEP_TABLES,
        "kmeans": 'clusters = 3\nfeatures = ["lab", "texture"]\nspatial-weight = 0.5\nchannels = [1, 2]\nseed = 4',
    }
    for method, text in toml_by_method.items():
        (directory / f"files/{method}.toml").write_text(f'# Tuned\nmethod = "{method}"\n{text}\n')


def exercise_recipes(directory):
    return collect_error_messages(
        *(partial(segstudio.load_recipe, path) for path in sorted(directory.glob("files/*.toml")))
    )


def exercise_model(directory):
    def segment_with_model():
        result = segstudio.segment(directory / IMAGE_PATH, model=directory / "files/model.npz")
        assert np.array_equal(np.unique(result.labels), np.arange(1, result.count + 1))
        assert not np.isnan(result.tree.costs).any()

    return collect_error_messages(segment_with_model)


def build_project(directory):
    """Create a project with two annotated images, a suggestion, a property, two pinned runs and a saved layout."""
    with segstudio.open_project(directory / "photos") as project:
        annotate_image(project, "a.png", MASKS)
        annotate_image(project, "more/b.png", MASKS[:1], state="review")
    with closing(Project.from_path(directory / "photos")) as project:
        loaded_image = LoadedImage.from_image(segstudio.open_image(directory / IMAGE_PATH), project, RunContext())
        for run in loaded_image.precompute_runs(RECIPES, RunContext()).runs:
            run.is_pinned = True
            save_pinned_run(project, run)
        with project.open_transaction("") as transaction:
            record = project.get_annotation_by_key(ImageKey("a.png")).objects[0]
            transaction.stage_change(record, record._replace(geometry=POLYGON.geometry, attributes=POLYGON.attributes))
            suggestion = SUGGESTION._replace(
                id=project.allocate_id(),
                image_record_id=record.image_record_id,
                class_id=record.class_id,
                mask=record.mask,
            )
            transaction.stage_change(None, suggestion)
            project.set_property(transaction, PROPERTY.name, create_json(coco={"train": {"categories": []}}))
        project.layout_json = SavedLayout(RECIPES, 1, 2, ImageKey("a.png"), True).to_json()


def execute_sql(directory, statement, *values):
    """Run the SQL `statement` on the project file with CHECK constraints disabled, and return its rows."""
    with closing(sqlite3.connect(directory / PROJECT_PATH, isolation_level=None)) as database:
        database.execute("PRAGMA ignore_check_constraints = ON")
        database.execute("PRAGMA synchronous = OFF")
        return database.execute(statement, values).fetchall()


_TABLES = ("settings", "classes", "sheets", "objects", "runs", "suggestions", "properties")
INFINITE_QUERY = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
_SCHEMA_MUTATIONS = (
    "DROP TABLE {table}",
    "DELETE FROM {table}",
    "DELETE FROM {table} WHERE rowid = (SELECT min(rowid) FROM {table})",
    "ALTER TABLE {table} ADD COLUMN extra",
    "ALTER TABLE {table} RENAME COLUMN {column} TO other",
    "ALTER TABLE {table} RENAME TO old; CREATE VIEW {table} AS SELECT * FROM old",
    f"ALTER TABLE {{table}} RENAME TO old; CREATE VIEW {{table}} AS SELECT * FROM old WHERE ({INFINITE_QUERY})",
    f"CREATE TRIGGER slow BEFORE INSERT ON {{table}} BEGIN SELECT ({INFINITE_QUERY}); END",
    "CREATE TRIGGER loss AFTER INSERT ON {table} BEGIN DELETE FROM objects; END",
    "CREATE TABLE new AS SELECT * FROM {table}; UPDATE new SET {column} = NULL; DROP TABLE {table}; "
    "ALTER TABLE new RENAME TO {table}",
    "UPDATE OR REPLACE {table} SET {column} = (SELECT min({column}) FROM {table})",
    "PRAGMA user_version = -1",
)


def _choose_column(random, directory):
    table = random.choice(_TABLES)
    return table, random.choice(execute_sql(directory, f"PRAGMA table_info({table})"))[1]


def _corrupt_schema(random, directory):
    table, column = _choose_column(random, directory)
    with closing(sqlite3.connect(directory / PROJECT_PATH)) as database:
        database.executescript(random.choice(_SCHEMA_MUTATIONS).format(table=table, column=column))


def _update_random_cell(random, directory, table, column, mutate, where="1"):
    row_id, old_value = random.choice(execute_sql(directory, f"SELECT rowid, {column} FROM {table} WHERE {where}"))
    new_value = mutate(old_value)
    is_text = isinstance(new_value, str)
    statement = (
        f"UPDATE OR REPLACE {table} SET {column} = {'CAST(? AS TEXT)' if is_text else '?'} WHERE rowid = {row_id}"
    )
    execute_sql(directory, statement, new_value.encode(errors="surrogatepass") if is_text else new_value)


def _corrupt_cell_value(random, directory):
    table, column = _choose_column(random, directory)
    numbers = mutations.INTEGERS[:-1]
    non_integers = (*mutations.FLOATS[:-3], np.inf, *mutations.STRINGS, b"", b"\xff\x00")
    value = random.choice(numbers if column == "id" or random.random() < 0.4 else non_integers)
    _update_random_cell(random, directory, table, column, lambda _: value)


def _corrupt_serialized_cell(random, directory):
    def mutate_text(value):
        return mutations.mutate_json(random, value).decode()

    def mutate_spans(value):
        return zlib.compress(mutations.mutate_bytes(random, zlib.decompress(value)))

    _update_random_cell(
        random,
        directory,
        *random.choice(
            [
                ("settings", "value", mutate_text, "name = 'layout'"),
                ("runs", "description", mutate_text),
                ("runs", "arrays", partial(mutations.mutate_file, random, "arrays.npz")),
                ("objects", "spans", mutate_spans),
                ("objects", "outline", mutate_text, "geometry = 'polygon'"),
                ("objects", "attributes", mutate_text, "geometry = 'polygon'"),
                ("suggestions", "spans", mutate_spans),
                ("properties", "value", mutate_text),
            ]
        ),
    )


def _corrupt_database_page(random, directory):
    """Mutate the start or the end of a page, where SQLite stores its cell pointers and its cells respectively."""
    content = bytearray((directory / PROJECT_PATH).read_bytes())
    start = random.randrange(0, len(content), 4096) + random.choice((0, 4096 - 300, 4096 - 60))
    content[start : start + 300] = mutations.mutate_bytes(random, content[start : start + 300])[:300].ljust(300, b"\0")
    (directory / PROJECT_PATH).write_bytes(
        mutations.mutate_bytes(random, content) if random.random() < 0.2 else content
    )


def load_project_like_gui(directory):
    """Load the project, its layout and its pinned runs with the calls that the GUI makes."""
    with closing(discovery.find_project(directory / PROJECT_PATH, {}, None)) as project:
        layout = SavedLayout.from_json(project.layout_json)
        assert [recipe.title for recipe in layout.recipes][layout.active_pane_index :] or layout[:2] == ((), 0)
        scope = discovery.choose_listing_scope(directory / PROJECT_PATH, project)
        discovery.find_initial_image(project, scope)
        discovery.list_images(project.image_directory, scope, list(project.image_records.values()), RunContext())
        project.compute_file_statuses()
        for image_record in project.image_records.values():
            project.list_suggestions(image_record)
        loaded_image = LoadedImage.from_image(segstudio.open_image(directory / IMAGE_PATH), project, RunContext())
    if loaded_image.pinned_run_error:
        raise loaded_image.pinned_run_error
    for run in loaded_image.runs:
        assert isinstance(run.title + run.count_text + f"{run.result.seconds:.1f}", str)
        assert len(run.result.stats()["label"]) == run.result.count == run.result.labels.max()


def _has_external_image_directory(directory):
    """Return whether the project's image directory is outside `directory`, in which case it must not be listed."""
    projects = []
    collect_error_messages(lambda: projects.append(Project.from_path(directory / PROJECT_PATH)))
    for project in projects:
        project.close()
    return any(not project.image_directory.is_relative_to(directory) for project in projects)


def exercise_project(directory):
    """Read, export and edit the project, and return the error messages.

    Neither reading nor a rejected edit may modify the file.
    """

    def read_and_export():
        with segstudio.open_project(directory / PROJECT_PATH) as project:
            for annotated_object in (record for name in project.images for record in project.objects(name)):
                x0, y0, x1, y1 = annotated_object.box
                assert 0 < annotated_object.area <= (x1 - x0) * (y1 - y0)
            project.export(FORMATS[zlib.crc32(original_bytes) % len(FORMATS)], directory / "out")

    def add_object():
        with segstudio.open_project(directory / PROJECT_PATH) as project:
            object_count = len(project.objects("a.png"))
            project.add_object("a.png", MASKS[0], "bee")
        with segstudio.open_project(directory / PROJECT_PATH) as project:
            assert len(project.objects("a.png")) == object_count + 1

    original_bytes = (directory / PROJECT_PATH).read_bytes()
    if _has_external_image_directory(directory):
        return []
    error_messages = collect_error_messages(read_and_export, partial(load_project_like_gui, directory))
    assert (directory / PROJECT_PATH).read_bytes() == original_bytes
    if edit_errors := collect_error_messages(add_object):
        assert (directory / PROJECT_PATH).read_bytes() == original_bytes, edit_errors
    return error_messages + edit_errors


def _build_project_without_backups(directory):
    build_project(directory)
    shutil.rmtree(directory / "photos" / BACKUP_DIRECTORY_NAME)


def _corrupt_database_pages(random, directory):
    for _ in range(random.choice((1, 2, 5))):
        if (directory / PROJECT_PATH).stat().st_size:
            _corrupt_database_page(random, directory)


def exercise_salvage(directory):
    """Salvage the project from its pages, which must give a project that opens and whose masks decode."""

    def salvage_project():
        recover_project(directory / PROJECT_PATH, "salvage")

    if not (error_messages := collect_error_messages(salvage_project)):
        assert recover_project(directory / PROJECT_PATH, "salvage") is None
    return error_messages


def _patch_settings_directory(directory):
    return patch.dict(os.environ, SEGSTUDIO_SETTINGS=str(directory / "files"))


def _build_settings(directory):
    panes = [recipe.to_data() for recipe in RECIPES]
    image_path = str(directory / IMAGE_PATH)
    image_directory = str(directory / "photos")
    settings = WindowSettings(
        pane_recipe_data=panes,
        last_image_path=image_path,
        last_directory=image_directory,
        recent_paths=[image_path],
        export_directory=image_directory,
    )
    settings.external_projects = {image_directory: str(directory / PROJECT_PATH)}
    settings.pixel_sizes = {image_path: "0.5 um"}
    with _patch_settings_directory(directory):
        settings.save()


def exercise_settings(directory):
    """Load the settings, use each field as the GUI does, and return the error messages."""
    with _patch_settings_directory(directory):
        settings = WindowSettings.load()
        assert all(recipe.title for recipe in settings.get_pane_recipes())
        assert 0 <= settings.opacity <= 1
        (settings.geometry + settings.dock_state).encode()
        for path in (
            settings.last_image_path,
            settings.last_directory,
            settings.export_directory,
            *settings.recent_paths,
        ):
            Path(path).is_dir()
        assert all(
            isinstance(text, str) for text in settings.pixel_size_overrides.get_size_texts(directory / IMAGE_PATH)
        )
        error_messages = collect_error_messages(
            lambda: settings.pixel_size_overrides.read_image(directory / IMAGE_PATH, settings.last_plane),
            lambda: discovery.find_project(directory / IMAGE_PATH, settings.external_projects, None).close(),
        )
        settings.save()
        assert WindowSettings.load().recent_paths == settings.recent_paths
    return error_messages


def _corrupt_export_record(random, directory):
    """Mutate the export record, or add an invalid file name. Names are JSON keys, which `mutate_json` never changes."""
    if random.random() < 0.7:
        return _corrupt_random_file(random, directory, "files/.segstudio-export")
    records = json.loads((path := directory / "files/.segstudio-export").read_text())
    for files, *_ in records.values():
        files[random.choice((*mutations.STRINGS, ".", "labels", "../photos/a.png"))] = random.choice(
            mutations.JSON_VALUES
        )
    return path.write_text(json.dumps(records))


def exercise_export_record(directory):
    with segstudio.open_project(directory / "photos") as project:
        error_messages = collect_error_messages(lambda: project.export("yolo", directory / "files"))
    assert (directory / IMAGE_PATH).exists()
    return error_messages


def run_batch(directory):
    """Run `segstudio run` on `photos/`, and return its stderr in a list if it fails, otherwise an empty list."""
    arguments = ["--method", "felzenszwalb", "--format", "png", "--format", "coco"]
    with redirect_stdout(io.StringIO()), redirect_stderr(stderr := io.StringIO()):
        exit_code = main(["run", str(directory / "photos"), "--out", str(directory / "files"), *arguments])
    assert "unexpectedly" not in stderr.getvalue(), stderr.getvalue()
    return [stderr.getvalue()] if exit_code else []


def _corrupt_journal(random, directory):
    """Corrupt a journal entry: its raw bytes, which the checksum must detect, or its JSON under a valid checksum."""
    if random.random() < 0.3:
        return _corrupt_random_file(random, directory, "files/.segstudio-batch/*")
    path = random.choice(sorted(directory.glob("files/.segstudio-batch/*")))
    replacements = (None, True, 0.5, -1, 10**30, [], {}, [None], {"x": 1})
    text = mutations.mutate_json(random, path.read_bytes().partition(b"\n")[2], replacements)
    return path.write_bytes(hashlib.sha256(text).hexdigest().encode() + b"\n" + text)


def _create_file_target(build, exercise=exercise_annotations):
    return FuzzTarget(build, _corrupt_random_file, exercise)


def _create_derived_target(build, read, corrupt=derived_files.corrupt_head_or_tail):
    return FuzzTarget(build, corrupt, lambda directory: collect_error_messages(partial(read, directory)))


TARGETS = {
    **{format: _create_file_target(partial(_build_annotations, format)) for format in (*FORMATS, "cvat")},
    "davis": _create_file_target(_build_sequence_annotations, exercise_sequence_annotations),
    "foreign coco": _create_file_target(_build_third_party_coco, partial(exercise_annotations, split_parts=True)),
    "foreign labelme": _create_file_target(_build_third_party_labelme),
    "foreign imagej": _create_file_target(_build_third_party_rois),
    "bmp": _create_file_target(partial(_build_palette_image, "a.bmp"), exercise_labels),
    "gif": _create_file_target(partial(_build_palette_image, "a.gif"), exercise_labels),
    "float tiff": _create_file_target(
        lambda directory: tifffile.imwrite(directory / "files/a.tif", np.float32(LABELS)), exercise_labels
    ),
    "tiled tiff": _create_file_target(pyramids.build_tiff, exercise_pyramid),
    "zarr 2": FuzzTarget(partial(pyramids.build_zarr, 2), pyramids.corrupt_zarr, exercise_pyramid),
    "zarr 3": FuzzTarget(partial(pyramids.build_zarr, 3), pyramids.corrupt_zarr, exercise_pyramid),
    "npy": _create_file_target(lambda directory: np.save(directory / "files/a.npy", LABELS), exercise_labels),
    "mat": _create_file_target(_build_mat, exercise_labels),
    "compressed mat": _create_file_target(partial(_build_mat, do_compression=True), exercise_labels),
    "old mat": _create_file_target(
        lambda directory: savemat(directory / "files/a.mat", {"L": LABELS}, format="4"), exercise_labels
    ),
    **{
        name: _create_file_target(partial(_copy_video, name), exercise_planes)
        for name in ("edit_list.mp4", "fragmented.mp4", "leading_frames.mkv", "h264.avi", "without_duration.webm")
    },
    **{
        name: _create_file_target(partial(_build_stack, f".{name}"), exercise_planes)
        for name in ("czi", "nd2", "lif", "dcm")
    },
    "dicom directory": _create_file_target(_build_dicom_directory, exercise_planes),
    "recipe": _create_file_target(_build_recipes, exercise_recipes),
    "model": _create_file_target(
        lambda directory: shutil.copy(paths.get_resource_path("gestalt.npz"), directory / "files/model.npz"),
        exercise_model,
    ),
    "onnx semantic": _create_derived_target(derived_files.build_semantic_model, derived_files.run_user_model),
    "onnx yolo": _create_derived_target(derived_files.build_yolo_model, derived_files.run_user_model),
    "cached encoding": _create_derived_target(derived_files.read_cached_arrays, derived_files.read_cached_arrays),
    "slide count bytes": _create_derived_target(derived_files.build_slide_count, derived_files.read_slide_count),
    "slide count values": _create_derived_target(
        derived_files.build_slide_count, derived_files.read_slide_count, _corrupt_random_file
    ),
    "project salvage": FuzzTarget(_build_project_without_backups, _corrupt_database_pages, exercise_salvage),
    "project pages": FuzzTarget(build_project, _corrupt_database_page, exercise_project),
    "project tables": FuzzTarget(build_project, _corrupt_schema, exercise_project),
    "project values": FuzzTarget(build_project, _corrupt_cell_value, exercise_project),
    "project contents": FuzzTarget(build_project, _corrupt_serialized_cell, exercise_project),
    "settings": _create_file_target(_build_settings, exercise_settings),
    "export record": FuzzTarget(partial(_build_export, "yolo"), _corrupt_export_record, exercise_export_record),
    "batch journal": FuzzTarget(run_batch, _corrupt_journal, run_batch),
}
