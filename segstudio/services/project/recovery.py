"""Replacing a damaged project with a backup, or with what can be salvaged from it."""

from contextlib import closing, suppress
from pathlib import Path

from segstudio.core.errors import ProjectDamaged, ProjectError, WriteError, create_unknown_name_error
from segstudio.core.records import PinnedRun
from segstudio.core.text_format import format_count
from segstudio.io.project.backups import Backup, list_backups
from segstudio.io.project.database import ProjectDatabase
from segstudio.io.project.mirror import DatabaseMirror
from segstudio.io.project.schema import APPLICATION_ID, SUFFIX
from segstudio.io.project.versions import replace_and_preserve, write_new_file
from segstudio.services.project.pinned_runs import is_valid_pinned_run
from segstudio.services.project.salvage import SalvageResult, salvage_records

RECOVERY_METHODS = ("salvage", "backup")

_APPLICATION_ID_BYTES = slice(68, 72)


def recover_project(path: Path, method: str) -> str | None:
    """Recover the project file `path` by `method`, keeping the damaged file beside it.

    Return a report for the user, or None if nothing needs recovering.
    """
    if method not in RECOVERY_METHODS:
        raise create_unknown_name_error("recovery method", method, RECOVERY_METHODS)
    is_present = path.exists()
    if not (_is_damaged(path) if is_present else list_backups(path)):
        return None
    content = _read_damaged_file(path) if is_present else b""
    backup, backup_mirror = _load_newest_backup(path) or (None, None)
    if method == "salvage":
        salvage = salvage_records(path, content, backup_mirror)
        mirror = salvage.mirror
        report = _describe_salvage(salvage, backup)
    elif backup and backup_mirror:
        mirror = backup_mirror
        report = f"Restored the backup of {backup.format_time()}, with {_describe_objects(mirror)}."
    else:
        raise ProjectError(f"{path} has no readable backup. Salvage it instead.")
    if not is_present:
        write_new_file(path, mirror.serialize())
        return report
    preserved_path = replace_and_preserve(path, mirror.serialize(), "damaged")
    return f"{report} The damaged file is kept as {preserved_path}."


def _is_damaged(path: Path) -> bool:
    try:
        with closing(ProjectDatabase(path)) as database:
            with suppress(WriteError):
                database.acquire_write_lock()  # Raises ProjectBusy: an editing window would restore its own version.
            _validate_payloads(database.mirror)
    except ProjectDamaged:
        return True
    return False


def _validate_payloads(mirror: DatabaseMirror) -> None:
    """Raise ProjectDamaged for an invalid object, suggestion or pinned run, which opening a project does not check."""
    for image_record in mirror.read_image_records():
        mirror.read_objects(image_record)
        mirror.read_suggestions(image_record)
    if not all(is_valid_pinned_run(PinnedRun(*row)) for row in mirror.read_table("runs")):
        raise ProjectDamaged(mirror.path, f"A pinned run in {mirror.path} is damaged.")


def _read_damaged_file(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ProjectError(f"Cannot open {path}: {error.strerror}. Check its read permission.") from None
    if path.suffix != SUFFIX and int.from_bytes(content[_APPLICATION_ID_BYTES]) != APPLICATION_ID:
        raise ProjectError(f"{path} is not a SegStudio project. If it was one, give it the suffix {SUFFIX}.")
    return content


def _load_newest_backup(path: Path) -> tuple[Backup, DatabaseMirror] | None:
    """Return the newest undamaged backup of `path` with its content, or None if there is none."""
    for backup in list_backups(path):
        with suppress(ProjectError), closing(ProjectDatabase(backup.path)) as database:
            _validate_payloads(database.mirror)
            return backup, database.mirror
    return None


def _describe_objects(mirror: DatabaseMirror) -> str:
    totals = mirror.read_object_totals()
    paths = {image_record.id: image_record.path for image_record in mirror.read_image_records()}
    object_count = sum(total[2] for total in totals)
    image_count = len({paths[total[0]] for total in totals})
    return f"{format_count(object_count, 'object')} on {format_count(image_count, 'image')}"


def _describe_salvage(salvage: SalvageResult, backup: Backup | None) -> str:
    sentences = [f"Salvaged {_describe_objects(salvage.mirror)}."]
    if backup and salvage.backup_object_count:
        sentences.append(f"{salvage.backup_object_count:,} of them came from the backup of {backup.format_time()}.")
    for dropped_count, noun in (
        (salvage.dropped_object_count, "object"),
        (salvage.dropped_suggestion_count, "suggestion"),
        (salvage.dropped_run_count, "pinned run"),
        (salvage.dropped_property_count, "project field"),
    ):
        if dropped_count:
            sentences.append(f"{format_count(dropped_count, noun)} could not be recovered.")
    if salvage.reset_record_count:
        sentences.append(
            f"Unreadable vertices, attributes or other fields were reset in "
            f"{format_count(salvage.reset_record_count, 'record')}."
        )
    if salvage.placeholder_class_count:
        sentences.append(
            f"{format_count(salvage.placeholder_class_count, 'class name')} could not be read: "
            "see the classes named “recovered”."
        )
    if not salvage.is_complete:
        sentences.append("Part of the file was unreadable, so some edits may be missing.")
    return " ".join(sentences)
