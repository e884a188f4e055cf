"""Following objects through a sequence with the tracker, and reconciling it with the labels that it meets."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from functools import partial

from segstudio.core.errors import ParameterError, ProjectError
from segstudio.core.image import Image
from segstudio.core.records import (
    DEFAULT_MIN_SCORE,
    PROPAGATION_MODEL_NAME,
    ImageStatus,
    MaskRecord,
    ObjectRecord,
    format_image_error,
)
from segstudio.engine.propagation import tracker as tracking
from segstudio.engine.runtime.context import RunContext
from segstudio.services.project.image_edits import ImageChange, get_image_change_status
from segstudio.services.project.project import Project
from segstudio.services.propagation import linking
from segstudio.services.propagation.frames import FrameSequence
from segstudio.services.propagation.sequence_run import EditFunction, SequenceRun, Steps, await_step


def select_sources(project: Project, sequence: FrameSequence, record_ids: Collection[int] | None) -> list[MaskRecord]:
    """Return the objects and propagated suggestions with `record_ids` on the origin of `sequence`.

    With None, these are the visible objects, and the confident suggestions whose tracks end on this frame, so that a
    stopped run can be continued. Raise ParameterError if there is none, or no following frame.
    """
    image_record, path = sequence.find_record(project, 0), sequence.origin_key.path
    if sequence.axis.size == 1:
        raise ParameterError(f"{path} has no other frames: it is no stack or video, and has no numbered neighbours.")
    if not sequence.following_count:
        raise ParameterError(f"This is the {'last' if sequence.direction > 0 else 'first'} frame of the sequence.")
    objects = linking.list_labels(project, image_record)
    labelled_ids = linking.collect_track_ids(objects)
    suggestions = [
        record
        for record in linking.list_track_suggestions(project, image_record)
        if record.track_id not in labelled_ids
    ]
    sources: list[MaskRecord] = [*objects, *suggestions]
    if record_ids is None:
        next_record = sequence.find_record(project, 1)
        continued_ids = linking.collect_track_ids(linking.list_track_suggestions(project, next_record, None))
        confident = [record for record in suggestions if record.score >= DEFAULT_MIN_SCORE]
        sources = [
            *(record for record in objects if _is_visible(project, record)),
            *(record for record in confident if record.track_id not in continued_ids),
        ] or [*confident]
    else:
        sources = [record for record in sources if record.id in record_ids]
    if not sources:
        raise ParameterError(f"There is no object to follow on this frame of {path}. Label one first.")
    return sources


class PropagationRun(SequenceRun):
    """Follows the objects that `select_sources` returns for `record_ids`, through at most `frame_count` frames.

    With None as `record_ids`, it also follows the objects that it finds labelled on later frames. Creating the run
    gives its objects track ids. On reaching a label, it tracks back from there over the frames that are nearer to it.
    """

    def __init__(
        self,
        project: Project,
        sequence: FrameSequence,
        apply_edit: EditFunction,
        record_ids: Collection[int] | None = None,
        frame_count: int | None = None,
    ) -> None:
        super().__init__(project, sequence, apply_edit)
        sources = select_sources(project, sequence, record_ids)
        source_ids = {record.id for record in sources}
        if any(record.track_id is None for record in sources):
            stage_ids = partial(linking.stage_source_track_ids, sequence=sequence, object_ids=source_ids)
            apply_edit(linking.LINK_TITLE, stage_ids)
        self._labels = linking.merge_by_track(select_sources(project, sequence, source_ids))
        self.source_ids = frozenset(self._labels)
        self._follows_all = record_ids is None
        self._frame_count = (
            sequence.following_count if frame_count is None else min(frame_count, sequence.following_count)
        )
        self._offset = 0
        """The offset of the farthest frame that has been started."""
        self._is_stack = False
        self._tracker = tracking.ObjectTracker()
        self._ended_ids: set[int] = set()
        """The tracks that the user has ruled out, until their next label."""
        self._label_offsets = dict.fromkeys(self._labels, 0)
        self._seen_offsets = dict.fromkeys(self._labels, 0)
        """By track id, the last offset at which it was labelled or found."""
        self._last_labelled_offset = 0
        self._used_offsets = [offset for offset, _ in sequence.list_records(project) if offset > 0]
        """The following frames that had objects or suggestions at the start."""
        self._unscanned_offsets = deque(self._used_offsets)
        self._offsets_ahead: defaultdict[int, deque[int]] = defaultdict(deque)
        """By track id, the offsets of its labels among those that have been scanned."""

    def iterate_steps(self) -> Steps[None]:
        image = yield from self._read_frame(0)
        if get_image_change_status(self.sequence.find_record(self._project, 0), image) != ImageChange.SAME:
            error = ProjectError("The file has changed since it was annotated. Open it in the window, and check it.")
            raise ProjectError(format_image_error(self.sequence.origin_key, error))
        self._is_stack = self.sequence.is_stack(self._project, image)
        self._tracker = tracking.ObjectTracker(self._is_stack)
        yield from _set_labels(self._tracker, image, self._labels)
        while (offset := self._find_next_offset()) <= self._frame_count:
            self._offset, self.completed_fraction = offset, (offset - 1) / self._frame_count
            if not (yield from self._process_frame(offset)):
                return

    def _find_next_offset(self) -> int:
        """Return the next offset. While no object is followed, only frames with labels or suggestions matter."""
        if self._list_active_ids():
            return self._offset + 1
        index = bisect_right(self._used_offsets, self._offset)
        return self._used_offsets[index] if index < len(self._used_offsets) else self._frame_count + 1

    def _list_active_ids(self) -> set[int]:
        return set(self._tracker.track_ids) - self._ended_ids - self.dropped_ids

    def _process_frame(self, offset: int) -> Steps[bool]:
        """Track, link and store the frame at `offset`. Return False if it has another size, which ends the sequence."""
        image, results = None, dict[int, tracking.TrackedMask]()
        if predicted_ids := self._list_active_ids() - self._list_decided_ids(offset):
            image = yield from self._read_frame(offset)
            if image.shape != self.sequence.shape:
                return False
            results = yield from _track_objects(self._tracker, image, predicted_ids)
        else:
            yield RunContext.check_cancelled  # Many labelled frames in a row must not block the project's thread.
        self._link_objects(offset, results)
        labels = self._read_followed_labels(offset)
        self._ended_ids |= self._list_decided_ids(offset) | self._list_refuted_ids(offset, results.keys())
        self._ended_ids -= labels.keys()
        results = {key: result for key, result in results.items() if key not in self._ended_ids | labels.keys()}
        first_offsets = {track_id: self._find_first_nearer_offset(track_id, offset) for track_id in labels}
        self._labels |= labels
        self._label_offsets |= dict.fromkeys(labels, offset)
        self._seen_offsets |= dict.fromkeys([*labels, *results], offset)
        replaced_ids = self.track_ids - (self._list_ids_nearer_next_label(offset) - labels.keys())
        self._store_suggestions(offset, image, results, self._labels, replaced_ids, PROPAGATION_MODEL_NAME)
        if labels:
            self._last_labelled_offset = offset
            yield from self._take_labels(offset, image, labels, first_offsets)
        return True

    def _take_labels(
        self, offset: int, image: Image | None, labels: Mapping[int, MaskRecord], first_offsets: Mapping[int, int]
    ) -> Steps[None]:
        """Track `labels` back from `offset` to their `first_offsets`, and correct the forward tracker with them."""
        next_ids = linking.collect_track_ids(self._list_objects(offset + 1))
        forward_labels = {key: labels[key] for key in labels if key not in next_ids and offset < self._frame_count}
        backward_labels = {key: labels[key] for key in labels if first_offsets[key] < offset}
        if not (forward_labels or backward_labels):
            return
        image = image or (yield from self._read_frame(offset))
        if backward_labels:
            tracker, ended_ids = tracking.ObjectTracker(self._is_stack), set[int]()
            yield from _set_labels(tracker, image, backward_labels)
            for earlier_offset in range(offset - 1, 0, -1):
                ended_ids |= self._list_decided_ids(earlier_offset) | self.dropped_ids
                track_ids = {key for key in tracker.track_ids if first_offsets[key] <= earlier_offset} - ended_ids
                if not track_ids or (frame := (yield from self._read_frame(earlier_offset))).shape != image.shape:
                    break
                results = yield from _track_objects(tracker, frame, track_ids)
                replaced_ids = results.keys() - self._list_decided_ids(earlier_offset)
                self._store_suggestions(earlier_offset, frame, results, labels, replaced_ids, PROPAGATION_MODEL_NAME)
        if forward_labels:
            yield from _set_labels(self._tracker, image, forward_labels)

    def _list_refuted_ids(self, offset: int, found_ids: Collection[int]) -> set[int]:
        """Return those of `found_ids` whose class is completely labelled at `offset`, so that a match is required."""
        if self._project.get_image_status(self.sequence.get_key(offset)) != ImageStatus.DONE:
            return set()
        class_ids = {record.class_id for record in self._list_objects(offset)}
        return {track_id for track_id in found_ids if self._labels[track_id].class_id in class_ids}

    def _find_first_nearer_offset(self, track_id: int, offset: int) -> int:
        """Return the first offset that a label of `track_id` at `offset` determines, instead of the previous label."""
        if track_id not in self._labels:
            return self._last_labelled_offset + 1
        return min((self._label_offsets[track_id] + offset) // 2, self._seen_offsets[track_id]) + 1

    def _list_ids_nearer_next_label(self, offset: int) -> set[int]:
        """Return the tracks that have a suggestion at `offset`, and a label ahead that is nearer than their last."""
        records = linking.list_track_suggestions(self._project, self.sequence.find_record(self._project, offset))
        track_ids = (linking.collect_track_ids(records) & self.track_ids) - self._ended_ids
        limits = {track_id: 2 * offset - self._label_offsets[track_id] for track_id in track_ids}
        while self._unscanned_offsets and self._unscanned_offsets[0] < max(limits.values(), default=0):
            scanned_offset = self._unscanned_offsets.popleft()
            for track_id in linking.collect_track_ids(self._list_objects(scanned_offset)):
                self._offsets_ahead[track_id].append(scanned_offset)
        nearer_ids = set()
        for track_id, limit in limits.items():
            offsets = self._offsets_ahead[track_id]
            while offsets and offsets[0] <= offset:
                offsets.popleft()
            if offsets and offsets[0] < limit:
                nearer_ids.add(track_id)
        return nearer_ids

    def _link_objects(self, offset: int, results: Mapping[int, tracking.TrackedMask]) -> None:
        """Give the objects at `offset` that have no track id that of the result that they overlap, or a new one."""
        project, objects = self._project, self._list_objects(offset)
        predictions = {key: self._labels[key]._replace(mask=result.mask) for key, result in results.items()}
        matched_ids = linking.match_tracks(objects, predictions)
        linked_objects = [
            record
            for record in objects
            if record.track_id is None
            and (record.id in matched_ids or (self._follows_all and _is_visible(project, record)))
        ]
        if linked_objects:
            self._apply_edit(
                linking.LINK_TITLE,
                partial(
                    linking.stage_track_ids, sequence=self.sequence, objects=linked_objects, matched_ids=matched_ids
                ),
            )

    def _read_followed_labels(self, offset: int) -> dict[int, MaskRecord]:
        return linking.merge_by_track(
            record
            for record in self._list_objects(offset)
            if record.track_id not in self.dropped_ids
            and (record.track_id in self._labels or (self._follows_all and _is_visible(self._project, record)))
        )


def _is_visible(project: Project, record: ObjectRecord) -> bool:
    return not (record.is_hidden or project.classes[record.class_id].is_hidden)


def _set_labels(tracker: tracking.ObjectTracker, image: Image, labels: Mapping[int, MaskRecord]) -> Steps[None]:
    yield partial(tracker.set_masks, image, {track_id: record.mask for track_id, record in labels.items()})


def _track_objects(
    tracker: tracking.ObjectTracker, image: Image, track_ids: set[int]
) -> Steps[dict[int, tracking.TrackedMask]]:
    excluded_ids = set(tracker.track_ids) - track_ids

    def track_objects(context: RunContext) -> dict[int, tracking.TrackedMask]:
        results = tracker.track_objects(image, context, excluded_ids)
        for result in results.values():
            result.mask.precompute_properties()
        return results

    return (yield from await_step(track_objects))
