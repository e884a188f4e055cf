"""The records of a project that sets every field of format 2. `tests/fixtures/project-2` stores them."""

from contextlib import closing
from pathlib import Path

from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.json_object import JsonObject
from segstudio.core.records import ImageRecord, ObjectClass, ObjectRecord, ProjectProperty, SuggestionRecord
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.services.project.project import Project

FORMAT_2_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "project-2"


def create_json(**values):
    return JsonObject.from_mapping(values)


CAT = ObjectClass(
    1, 0, "cat", 0xF0485C, "1", create_json(occluded={"type": "flag"}), create_json(coco={"id": 17}), True, False
)
DOG = ObjectClass(2, 1, "dog", 0x3D8BFF, "2", is_locked=True)
IMAGE = ImageRecord(
    3, "a.png", 0, 1, 30, 20, 1, 1, "hash", "done", "val", create_json(night=True), create_json(coco={"id": 2**70})
)
SLIDE = ImageRecord(4, "slide.svs", 0, 1, 200_000, 200_000, 1, 1, "slide hash", "todo")
POLYGON_GEOMETRY = Geometry(
    GeometryKind.POLYGON,
    (((2, 2), (12.1, 2), (12.1, 10 + 1 / 3), (2, 10)), ((4.0, 4.0), (6.0, 4.0), (5.0, 6.0))),
    (1,),
    create_json(coco={"area": 80.25}),
)
POLYGON = ObjectRecord(
    5,
    IMAGE.id,
    CAT.id,
    create_box_mask((2, 2, 12, 10)),
    POLYGON_GEOMETRY,
    create_json(occluded=True, note="'ü\"\n"),
    0,
    -3,
    create_json(coco={"id": 900100}),
    True,
    False,
)
BOX_GEOMETRY = Geometry(GeometryKind.BOX, (((15.25, 5), (20, 9)),))
BOX = ObjectRecord(6, IMAGE.id, DOG.id, create_box_mask((15, 5, 20, 9)), BOX_GEOMETRY, is_locked=True)
SLIDE_OBJECT = ObjectRecord(7, SLIDE.id, DOG.id, create_box_mask((0, 198_000, 200_000, 200_000)))
SUGGESTION = SuggestionRecord(
    8,
    IMAGE.id,
    CAT.id,
    BOX.mask,
    1.0,
    "model.onnx",
    "rejected",
    BOX_GEOMETRY,
    create_json(crowd=False),
    4,
    create_json(coco={"id": 1}),
)
SLIDE_SUGGESTION = SuggestionRecord(9, SLIDE.id, DOG.id, create_box_mask((199_990, 0, 200_000, 5)), 0.25)
PROPERTY = ProjectProperty(10, "source_fields", create_json(coco={"info": {"year": 2017}}))
RECORDS = [CAT, DOG, IMAGE, SLIDE, POLYGON, BOX, SLIDE_OBJECT, SUGGESTION, SLIDE_SUGGESTION, PROPERTY]


def write_records(directory, records=RECORDS):
    """Create the project of `directory` with `records`, and return the path of its file."""
    with closing(Project.from_path(directory)) as project:
        with project.open_transaction("") as transaction:
            for record in records:
                transaction.stage_change(None, record)
        project.raise_if_write_failed()
        return project.file_path


def list_records(project):
    """Return the records of `project` in id order, without pinned runs."""
    records = [*project.classes.values(), *project.image_records.values(), *project.properties.values()]
    for image_record in project.image_records.values():
        records += [*project.get_annotation(image_record).objects, *project.list_suggestions(image_record)]
    return sorted(records, key=lambda record: record.id)


def read_records(path):
    with closing(Project.from_path(path)) as project:
        return list_records(project)
