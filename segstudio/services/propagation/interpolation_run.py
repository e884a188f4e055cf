"""Filling the frames between labelled ones with interpolated shapes, without a model."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import count, pairwise

from segstudio.core.errors import ParameterError
from segstudio.core.records import INTERPOLATION_MODEL_NAME, MaskRecord, ObjectRecord
from segstudio.engine.masks.interpolation import interpolate_masks
from segstudio.engine.masks.pairing import pair_by_overlap_or_distance
from segstudio.engine.propagation.tracker import TrackedMask
from segstudio.engine.runtime.context import RunContext
from segstudio.services.project.project import Project, Transaction
from segstudio.services.propagation import linking
from segstudio.services.propagation.frames import FrameSequence
from segstudio.services.propagation.sequence_run import EditFunction, SequenceRun, Steps, await_step

_SCORE = 0.9
"""The score of every interpolated shape. No image content is used, so there is no evidence for another value."""


class InterpolationRun(SequenceRun):
    """Interpolates between the origin of `sequence` and the nearest labelled frame on each side.

    If the origin has no objects, it interpolates between those two. `record_ids` restricts it to some objects of the
    origin. Creating the run links the paired objects into tracks, and raises ParameterError if there is no pair.
    """

    def __init__(
        self,
        project: Project,
        sequence: FrameSequence,
        apply_edit: EditFunction,
        record_ids: Collection[int] | None = None,
    ) -> None:
        super().__init__(project, sequence, apply_edit)
        offsets = [offset for offset, _ in sequence.list_records(project)]
        sides = (
            [offset for offset in reversed(offsets) if offset < 0],
            [0],
            [offset for offset in offsets if offset > 0],
        )
        nearest_offsets = (next(filter(self._list_objects, side), None) for side in sides)
        labelled_offsets = [offset for offset in nearest_offsets if offset is not None]
        gaps = [(start, stop) for start, stop in pairwise(labelled_offsets) if stop - start > 1]
        if not gaps:
            raise ParameterError(
                "Interpolation needs two labelled frames with unlabelled ones between them, next to or around this one."
            )
        self._gap_labels: dict[tuple[int, int], list[dict[int, MaskRecord]]] = {}
        apply_edit(linking.LINK_TITLE, partial(self._stage_pairs, gaps=gaps, record_ids=record_ids))
        if not self._gap_labels:
            raise ParameterError("No object has a counterpart of its track or class on the nearest labelled frame.")

    def iterate_steps(self) -> Steps[None]:
        done_count = 0
        total_count = sum(stop - start - 1 for start, stop in self._gap_labels)
        for (start, stop), (first_labels, last_labels) in self._gap_labels.items():
            for offset in range(start + 1, stop):
                self.completed_fraction, done_count = done_count / total_count, done_count + 1
                image = yield from self._read_frame(offset)
                if image.shape != self.sequence.shape:
                    continue
                fraction = (offset - start) / (stop - start)
                results = yield from await_step(partial(_interpolate, first_labels, last_labels, fraction, image.shape))
                track_ids = results.keys() - self._list_decided_ids(offset)
                labels = first_labels if fraction <= 0.5 else last_labels
                self._store_suggestions(offset, image, results, labels, track_ids, INTERPOLATION_MODEL_NAME)

    def _stage_pairs(
        self, transaction: Transaction, gaps: Sequence[tuple[int, int]], record_ids: Collection[int] | None
    ) -> None:
        """Give both objects of each pair across `gaps` one track id, and keep the labels of each gap by that id."""
        objects = {offset: list(self._list_objects(offset)) for gap in gaps for offset in gap}
        selected_indices = [
            index for index, record in enumerate(objects.get(0, ())) if record_ids is None or record.id in record_ids
        ]
        new_ids = count(linking.find_unused_track_id(transaction.project, self.sequence))
        # Pairs that pass on an existing id come first, so that no new id splits a track at the middle frame.
        for allows_new_ids in (False, False, True):
            for gap in gaps:
                for indices in _pair_objects(*(objects[offset] for offset in gap)):
                    ends = dict(zip(gap, indices, strict=True))
                    track_ids = linking.collect_track_ids(objects[offset][index] for offset, index in ends.items())
                    if (0 in ends and ends[0] not in selected_indices) or not (track_ids or allows_new_ids):
                        continue
                    track_id = track_ids.pop() if track_ids else next(new_ids)
                    for offset, index in ends.items():
                        record = objects[offset][index]
                        objects[offset][index] = record._replace(track_id=track_id)
                        transaction.stage_change(record, objects[offset][index])
        if 0 in objects:
            objects[0] = [objects[0][index] for index in selected_indices]
        for gap in gaps:
            first, last = (linking.merge_by_track(objects[offset]) for offset in gap)
            if track_ids := first.keys() & last.keys():
                self._gap_labels[gap] = [{key: labels[key] for key in sorted(track_ids)} for labels in (first, last)]
                self._labels |= self._gap_labels[gap][0]


def _pair_objects(first: Sequence[ObjectRecord], last: Sequence[ObjectRecord]) -> list[tuple[int, int]]:
    """Return the index pairs of the objects that match, but share no track id yet. At most one of a pair has an id."""
    shared_ids = linking.collect_track_ids(first) & linking.collect_track_ids(last)
    first_indices, last_indices = (
        [index for index, record in enumerate(records) if record.track_id not in shared_ids]
        for records in (first, last)
    )
    pairs = pair_by_overlap_or_distance(
        [first[index] for index in first_indices], [last[index] for index in last_indices]
    )
    return [
        (first_indices[row], last_indices[column])
        for row, column in pairs
        if None in (first[first_indices[row]].track_id, last[last_indices[column]].track_id)
    ]


def _interpolate(
    first_labels: Mapping[int, MaskRecord],
    last_labels: Mapping[int, MaskRecord],
    fraction: float,
    shape: tuple[int, int],
    context: RunContext,
) -> dict[int, TrackedMask]:
    def interpolate_track(track_id: int) -> TrackedMask:
        mask = interpolate_masks(first_labels[track_id].mask, last_labels[track_id].mask, fraction, shape)
        return TrackedMask(mask.precompute_properties(), _SCORE)

    return dict(zip(first_labels, context.map(interpolate_track, list(first_labels)), strict=True))
