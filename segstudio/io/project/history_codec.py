"""Conversion between the changes of an undo step and the rows of the `history` table.

A step stores only the state that the other tables lack: the row to restore, and a digest of the record that it
replaces. So an insertion costs a few bytes, and no step can be applied to a record that has changed since.
"""

import zlib
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from msgspec import DecodeError, msgpack

from segstudio.core.mask import Mask
from segstudio.core.records import ImageRecord, MaskRecord, PinnedRun, Record, SuggestionRecord
from segstudio.io.project.schema import TABLES, Row, convert_to_row

_CHECKSUM_SIZE = 4
_DIGEST_SIZE = 8
_NON_UTF8_TEXT_CODE = 1


class HistoryRow(NamedTuple):
    """A row of the `history` table. An undo step has one or more."""

    id: int
    step: int
    title: str
    is_undone: bool
    max_record_id: int
    """No record id in `patches` is larger."""
    patches: bytes
    """The result of `encode_patches`."""


class RecordPatch(NamedTuple):
    """The replacement of one record."""

    table: str
    record_id: int
    parent_key: int | str | None
    """What locates the current record: the image id of an object or a suggestion, or the pixel hash of a run."""
    expected_digest: bytes | None
    """The digest of the current record, or None if there must be none."""
    target_row: tuple[Any, ...] | None
    """The row to store, or None to delete the record."""

    @classmethod
    def from_records(cls, current: Record | None, target: Record | None) -> RecordPatch:
        """Return the patch that replaces `current` with `target`. At most one of them is None."""
        record = current or target
        assert record is not None
        parent_key = record[1] if isinstance(record, MaskRecord | PinnedRun) else None
        target_row = convert_to_row(target) if target else None
        return cls(TABLES[type(record)], record.id, parent_key, compute_digest(current), target_row)


def compute_digest(record: Record | None) -> bytes | None:
    """Return a hash of `record` that is the same after storing and loading it, or None for None."""
    if record is None:
        return None
    if isinstance(record, ImageRecord):  # These two follow the file, also without an undo step.
        record = record._replace(file_size=0, modification_time=0)
    elif isinstance(record, SuggestionRecord):
        record = record._replace(score=float(record.score))
    row = convert_to_row(record, _get_span_bytes)
    return blake2b(_pack_values([int(v) if type(v) is bool else v for v in row]), digest_size=_DIGEST_SIZE).digest()


def encode_patches(patches: Sequence[RecordPatch]) -> bytes:
    """Return `patches` as MessagePack, preceded by its CRC-32."""
    content = _pack_values(patches)
    return zlib.crc32(content).to_bytes(_CHECKSUM_SIZE) + content


def decode_patches(blob: bytes) -> list[RecordPatch]:
    """Invert `encode_patches`. Raise ValueError if `blob` is corrupt. The values of target rows are not validated."""
    content = blob[_CHECKSUM_SIZE:]
    if zlib.crc32(content).to_bytes(_CHECKSUM_SIZE) != blob[:_CHECKSUM_SIZE]:
        raise ValueError("its checksum is wrong")
    try:
        patches = _DECODER.decode(content)
    except (DecodeError, RecursionError) as error:
        raise ValueError(f"it cannot be decoded ({error})") from None
    tables = set(TABLES.values())
    for patch in patches:
        if patch.table not in tables or (patch.target_row is not None and patch.target_row[:1] != (patch.record_id,)):
            raise ValueError(f"the patch of record {patch.record_id} has an invalid table or id")
    return patches


def _get_span_bytes(mask: Mask) -> bytes:
    """Return the uncompressed spans of `mask`, since zlib's output differs between its implementations."""
    return mask.span_bounds.astype("<i8", copy=False).tobytes()


def _pack_values(values: Sequence[Any]) -> bytes:
    try:
        return _ENCODER.encode(values)
    except UnicodeEncodeError:  # A file's name need not be valid UTF-8.
        return _ENCODER.encode(_wrap_non_utf8_text(values))


def _wrap_non_utf8_text(values: Iterable[Any]) -> Row:
    """Return the nested `values` with an extension type in place of each string that has surrogate escapes."""
    return tuple(
        _wrap_non_utf8_text(value)
        if isinstance(value, tuple)
        else msgpack.Ext(_NON_UTF8_TEXT_CODE, value.encode("utf-8", "surrogateescape"))
        if isinstance(value, str) and value.encode(errors="replace").decode() != value
        else value
        for value in values
    )


_ENCODER = msgpack.Encoder(enc_hook=lambda numpy_value: numpy_value.item())
_DECODER = msgpack.Decoder(list[RecordPatch], ext_hook=lambda _, data: str(data, "utf-8", "surrogateescape"))
