"""Linking objects into tracks, and measuring those, against 3-D labelling and analytic motion."""

import numpy as np
import pytest
from scipy import ndimage

from segstudio.core.labels import split_labels_into_masks
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.pixel_size import PixelSize
from segstudio.core.sequence_plane import SequencePlane
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.masks.linking import NO_TRACK, PlaneObjects, link_objects
from segstudio.engine.measure.track_table import TrackedPlane, compute_mask_moments, measure_tracks
from segstudio.engine.runtime.context import RunContext


def create_bars(*intervals):
    return MaskBatch.from_masks([create_box_mask((left, 0, right, 4)) for left, right in intervals])


def link_planes(positions, objects, **options):
    return [ids.tolist() for ids in link_objects(positions, objects.__getitem__, RunContext(), **options)]


def list_positions(axis, count):
    return [SequencePlane(("a",), **{axis: index}) for index in range(count)]


def test_link_objects_through_z_matches_3d_labelling():
    volume = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(20, 60, 60)), 2.5) > 0.045
    expected, expected_count = ndimage.label(volume)
    slices = [ndimage.label(pixels)[0] for pixels in volume]
    batches = [MaskBatch.from_masks(list(split_labels_into_masks(labels, 1000).values())) for labels in slices]
    track_ids = link_planes(list_positions("z", 20), list(map(PlaneObjects, batches)), min_overlap=0)
    actual = np.array([np.array([0, *ids])[labels] for ids, labels in zip(track_ids, slices, strict=True)])
    assert any(len(set(ids)) < len(ids) for ids in track_ids)
    assert len(set(zip(actual[volume], expected[volume], strict=True))) == actual.max() == expected_count > 10


@pytest.mark.parametrize(("axis", "expected"), [("t", [[1], [2, 1], [], [3]]), ("z", [[1], [1, 1], [], [2]])])
def test_link_objects_branches_only_through_z(axis, expected):
    batches = create_bars((0, 20)), create_bars((0, 6), (8, 20)), create_bars(), create_bars((0, 20))
    assert link_planes(list_positions(axis, 4), list(map(PlaneObjects, batches))) == expected


def test_link_objects_keeps_touching_solids_apart():
    objects = [PlaneObjects(create_bars((0, edge), (edge, 20))) for edge in (8, 12)]
    assert link_planes(list_positions("z", 2), objects) == [[1, 2], [1, 2]]


def test_link_objects_never_repeats_existing_id_in_frame():
    objects = [
        PlaneObjects(create_bars((0, 9), (20, 29)), None, np.array([7, NO_TRACK])),
        PlaneObjects(create_bars((20, 29), (40, 49)), None, np.array([NO_TRACK, NO_TRACK])),
        PlaneObjects(create_bars((20, 29), (40, 49)), None, np.array([7, 3])),
    ]
    assert link_planes(list_positions("t", 3), objects, first_track_id=8) == [[7, 8], [8, 3], [7, 3]]


def test_measure_tracks_follows_solid_through_time():
    # A block of 10 × 4 × 2 voxels moves by 2 pixels and one slice for each time point.
    positions = [SequencePlane(("a",), t, z, (0.5, "s"), (750, "nm")) for t in range(3) for z in (t, t + 1)]
    batches = [create_bars((2 * position.t, 2 * position.t + 10)) for position in positions]
    track_ids = link_objects(positions, lambda index: PlaneObjects(batches[index]), RunContext())
    objects, tracks = measure_tracks(
        [
            TrackedPlane(position, PixelSize(0.5, 0.5, "µm"), ids, compute_mask_moments(batch))
            for position, ids, batch in zip(positions, track_ids, batches, strict=True)
        ]
    )
    np.testing.assert_allclose(objects["speed_um_per_s"], [np.nan] * 2 + [2.5] * 4)
    assert {name: column.item() for name, column in tracks.items()} == pytest.approx(
        {"track_id": 1, "object_count": 6, "first_Z": 0, "last_Z": 3, "volume": 80, "volume_um3": 15}
        | {"first_T": 0, "last_T": 2, "path_length": 4, "net_displacement": 4, "mean_speed": 2}
        | {"path_length_um": 2.5, "net_displacement_um": 2.5, "mean_speed_um_per_s": 2.5}
    )
