"""The project file matches the in-memory records after any sequence of edits, undos and redos."""

import shutil
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import segstudio
from segstudio.core import rasterize
from segstudio.core.errors import ProjectError
from segstudio.core.records import STATUS_TITLES
from segstudio.engine.masks import morphology
from segstudio.services.project import class_edits, image_edits, object_edits
from segstudio.services.project.project import Project


def snapshot_project(project):
    totals = +project.object_counts, +project.class_counts, +project.class_areas
    return (
        dict(project.classes),
        {image_record: project.get_annotation(image_record).objects for image_record in project.image_records.values()},
        totals,
    )


def apply_random_edit(transaction, images, rng):
    image = images[rng.integers(2)]
    project = transaction.project
    image_key = image_edits.get_image_key(project, image)
    object_ids = [record.id for record in project.get_annotation_by_key(image_key).objects if rng.random() < 0.5]
    class_id = int(rng.choice([*project.classes, -1]))
    mask = rasterize.rasterize_stroke(*rng.uniform(0, 30, (2, 2)), rng.integers(1, 12), image.shape)
    overlap_policy = rng.choice(list(object_edits.OVERLAP_POLICY_TITLES))
    name = str(rng.choice(list("abc")))

    def paint_mask(target_id):
        object_edits.paint_masks(
            transaction, image, [mask], class_edits.get_or_add_class(transaction, name).id, target_id, overlap_policy
        )

    def transform_masks(transform):
        object_edits.replace_object_masks(
            transaction,
            image_key,
            {
                record: transform(record.mask)
                for record in project.get_annotation_by_key(image_key).select_objects(object_ids)
            },
            overlap_policy,
        )

    operations = [
        *[lambda: paint_mask(None)] * 5,
        lambda: paint_mask(next(iter(object_ids), None)),
        lambda: object_edits.erase_pixels(transaction, image_key, mask, object_ids),
        lambda: object_edits.delete_objects(transaction, image_key, object_ids),
        lambda: object_edits.merge_objects(transaction, image_key, object_ids),
        lambda: object_edits.set_object_class(transaction, image_key, object_ids, class_id),
        lambda: transform_masks(morphology.split_components),
        lambda: transform_masks(
            lambda old_mask: [morphology.dilate_or_erode_mask(old_mask, int(rng.choice([-2, 2])), image.shape)]
        ),
        lambda: class_edits.delete_class(transaction, class_id),
        lambda: class_edits.rename_class(transaction, class_id, name),
        lambda: class_edits.move_class(transaction, class_id, 1),
        lambda: class_edits.set_class_key(transaction, class_id, "2"),
        lambda: image_edits.set_image_status(transaction, image, str(rng.choice(list(STATUS_TITLES)))),
        lambda: image_edits.relink_image(
            transaction, image_key.path, image_edits.RelinkCandidate.from_image(images[rng.integers(2)])
        ),
    ]
    operations[rng.integers(len(operations))]()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(["edit"] * 4 + ["undo", "undo", "redo", "reopen"]), min_size=12, max_size=40),
    st.integers(0, 999),
)
def test_undo_redo_restores_each_state_in_memory_and_file(image_directory, actions, seed):
    with tempfile.TemporaryDirectory() as temporary_directory:
        project_directory = Path(shutil.copytree(image_directory, f"{temporary_directory}/copy"))
        rng = np.random.default_rng(seed)
        images = [segstudio.open_image(project_directory / name) for name in ("a.png", "sub/b.png")]
        with ExitStack() as stack:
            project = stack.enter_context(closing(Project.from_path(project_directory)))
            snapshots = [snapshot_project(project)]
            for action in actions:
                if action == "reopen":
                    stack.close()
                    project = stack.enter_context(closing(Project.from_path(project_directory)))
                elif action == "edit":
                    depth = len(project.undo_stack)
                    with suppress(ProjectError), project.open_transaction("") as transaction:
                        apply_random_edit(transaction, images, rng)
                    snapshots = (
                        [*snapshots[: depth + 1], snapshot_project(project)]
                        if len(project.undo_stack) > depth
                        else snapshots
                    )
                else:
                    getattr(project, action)()
                with closing(Project.from_path(project_directory)) as stored_project:
                    assert (
                        snapshot_project(stored_project)
                        == snapshot_project(project)
                        == snapshots[len(project.undo_stack)]
                    )


def test_undo_reverts_300_edits(image_directory):
    image = segstudio.open_image(image_directory / "a.png")
    with closing(Project.from_path(image_directory)) as project:
        for index in range(300):
            with project.open_transaction("") as transaction:
                dot_mask = rasterize.rasterize_stroke(*[divmod(index, 20)] * 2, 1, image.shape)
                object_edits.paint_masks(
                    transaction, image, [dot_mask], class_edits.get_or_add_class(transaction, "dot").id, None, "avoid"
                )
        assert project.class_counts.total() == 300
        while project.undo():
            pass
        assert snapshot_project(project) == ({}, {}, ({}, {}, {}))
