"""The undo and redo stacks of a project, and their rows in the `history` table."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import batched, groupby

from segstudio.core.records import ImageKey
from segstudio.engine.runtime.context import RunContext
from segstudio.io.project.history_codec import HistoryRow, RecordPatch, decode_patches, encode_patches
from segstudio.io.project.mirror import DatabaseMirror
from segstudio.services.project.record_index import Change

MAX_STEP_COUNT = 1000
MAX_HISTORY_BYTES = 64 * 2**20
MIN_STEP_COUNT = 10
"""So many steps are kept whatever their size, so that a very large deletion can be undone."""

_PATCHES_PER_ROW = 2000  # Encoding or decoding a row holds the GIL.


@dataclass(eq=False)
class UndoEntry:
    """One undo step. Its patches are decoded only when it is undone or redone."""

    title: str
    step: int
    """The sort key in the history."""
    is_loaded: bool = False
    """Whether it was read from the file, and not made through this Project."""
    row_ids: list[int] = field(default_factory=list)
    byte_count: int = 0
    record_count: int = 0
    """The number of changed records. It is 0 for a loaded entry until that is replayed."""
    image_keys: list[ImageKey] = field(default_factory=list)
    """The images that its latest undo or redo changed."""
    reshaped_track_ids: set[int] = field(default_factory=set)
    """The tracks that got another mask from that undo or redo, if it changed only one image."""


class History:
    """The undo steps of a project. The last item of each stack is the next to be replayed."""

    def __init__(self, get_mirror: Callable[[], DatabaseMirror | None]) -> None:
        self._get_mirror = get_mirror
        self.undo_stack: deque[UndoEntry] = deque()
        self.redo_stack: deque[UndoEntry] = deque()
        self.pending_rows: dict[int, HistoryRow | None] = {}
        """By id, the rows that the next write stores, or deletes if None."""
        self._last_row_id = 0

    def load_entries(self) -> int:
        """Rebuild the stacks from the mirror, and return the largest record id that they refer to.

        If the table has an invalid value, the stacks stay empty and the next write deletes its rows.
        """
        self.undo_stack.clear()
        self.redo_stack.clear()
        self.pending_rows, self._last_row_id = {}, 0
        if (mirror := self._get_mirror()) is None:
            return 0
        if (summaries := mirror.read_history_summaries()) is None:
            self.pending_rows = dict.fromkeys(mirror.read_history_ids())
            return 0
        for (step, title, is_undone), group in groupby(summaries, lambda summary: summary[1:4]):
            rows = list(group)
            entry = UndoEntry(title, step, True, [row[0] for row in rows], sum(row[5] for row in rows))
            (self.redo_stack.appendleft if is_undone else self.undo_stack.append)(entry)
        self._last_row_id = max((summary[0] for summary in summaries), default=0)
        return max((summary[4] for summary in summaries), default=0)

    def carry_over_rows(self, previous_mirror: DatabaseMirror) -> None:
        """Stage the rows of `previous_mirror` in place of the current mirror's, which has the same records."""
        mirror = self._get_mirror()
        assert mirror is not None
        rows = previous_mirror.read_table("history")
        if rows != mirror.read_table("history"):
            previous_rows = {row[0]: HistoryRow._make(row) for row in rows}
            self.pending_rows = dict.fromkeys(mirror.read_history_ids()) | previous_rows | self.pending_rows

    def push_entry(self, title: str, changes: Sequence[Change], blobs: Sequence[bytes]) -> UndoEntry:
        """Add an undo step for `changes`, whose `encode_inverse` is `blobs`. Drop the redo steps and the oldest."""
        self.clear_stack(self.redo_stack)
        entry = UndoEntry(title, self.undo_stack[-1].step + 1 if self.undo_stack else 1)
        self._stage_rows(entry, False, changes, blobs)
        self.undo_stack.append(entry)
        byte_count = sum(entry.byte_count for entry in self.undo_stack)
        while len(self.undo_stack) > (MIN_STEP_COUNT if byte_count > MAX_HISTORY_BYTES else MAX_STEP_COUNT):
            byte_count -= self.undo_stack[0].byte_count
            self._delete_rows(self.undo_stack.popleft())
        return entry

    def move_entry(self, is_undo: bool, changes: Sequence[Change], blobs: Sequence[bytes]) -> None:
        """Move the entry that was just replayed as `changes` to the other stack. See `push_entry` for `blobs`."""
        source, target = (self.undo_stack, self.redo_stack) if is_undo else (self.redo_stack, self.undo_stack)
        self._delete_rows(entry := source.pop())
        self._stage_rows(entry, is_undo, changes, blobs)
        target.append(entry)

    def join_last_entries(self, keeps_later_title: bool = False) -> None:
        """Append the last undo entry to the one before it. The file follows at the next write."""
        later_entry, earlier_entry = self.undo_stack.pop(), self.undo_stack[-1]
        earlier_entry.row_ids += later_entry.row_ids
        if keeps_later_title:
            earlier_entry.title = later_entry.title
        for row in map(self._read_row, (earlier_entry if keeps_later_title else later_entry).row_ids):
            self.pending_rows[row.id] = row._replace(step=earlier_entry.step, title=earlier_entry.title)
        earlier_entry.byte_count += later_entry.byte_count
        earlier_entry.record_count += later_entry.record_count

    def drop_last_entry(self) -> None:
        self._delete_rows(self.undo_stack.pop())

    def clear_stack(self, stack: deque[UndoEntry]) -> None:
        """Drop every entry of `stack`, which is `undo_stack` or `redo_stack`."""
        while stack:
            self._delete_rows(stack.pop())

    def read_patches(self, entry: UndoEntry, context: RunContext) -> list[RecordPatch]:
        """Return the patches that replay `entry`, one for each record. Raise ValueError if a row is corrupt."""
        patches: dict[int, RecordPatch] = {}
        for blob in context.iterate_items(self.read_blobs(entry)):
            for patch in decode_patches(blob):
                earlier_patch = patches.get(patch.record_id)
                patches[patch.record_id] = (
                    patch._replace(target_row=earlier_patch.target_row) if earlier_patch else patch
                )
        return list(patches.values())

    def read_blobs(self, entry: UndoEntry) -> list[bytes]:
        """Return the encoded patches of each row of `entry`, the oldest first."""
        return [self._read_row(row_id).patches for row_id in entry.row_ids]

    def _read_row(self, row_id: int) -> HistoryRow:
        if row := self.pending_rows.get(row_id):
            return row
        mirror = self._get_mirror()
        assert mirror is not None
        return HistoryRow._make(mirror.read_history_row(row_id))

    def _stage_rows(self, entry: UndoEntry, is_undone: bool, changes: Sequence[Change], blobs: Sequence[bytes]) -> None:
        max_record_id = max((record.id for before, after in changes if (record := before or after)), default=0)
        title = entry.title.encode(errors="replace").decode()
        entry.row_ids, entry.byte_count, entry.record_count = [], sum(map(len, blobs)), len(changes)
        for blob in blobs:
            self._last_row_id += 1
            entry.row_ids.append(row_id := self._last_row_id)
            self.pending_rows[row_id] = HistoryRow(row_id, entry.step, title, is_undone, max_record_id, blob)

    def _delete_rows(self, entry: UndoEntry) -> None:
        self.pending_rows |= dict.fromkeys(entry.row_ids)


def encode_inverse(changes: Sequence[Change], context: RunContext) -> list[bytes]:
    """Return the `patches` column of each row of the step that reverts `changes`. There is at least one."""
    return [
        encode_patches([RecordPatch.from_records(after, before) for before, after in batch])
        for batch in context.iterate_items(list(batched(changes, _PATCHES_PER_ROW, strict=False)) or [()])
    ]
