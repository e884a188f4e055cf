"""Assigning output names to a batch's images, so that no result of another input or recipe is overwritten."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count, product
from pathlib import Path

from segstudio.io.annotations.base import join_relative_path
from segstudio.io.filesystem.directories import compute_source_digest, is_safe_relative_path
from segstudio.services.batch import journal
from segstudio.services.batch.catalog import Catalog, ResultRecord
from segstudio.services.batch.task import BatchConfig, Task, compute_result_key
from segstudio.services.results.file_naming import fold_name

_LEGACY_VERSION = "0.1.0"
"""The last version whose journal did not record inputs."""
_MAX_CANDIDATES = 32
"""The candidates compared per image and lookup. It keeps matching linear when thousands of images share a name."""


def allocate_results(tasks: Sequence[Task], config: BatchConfig, catalog: Catalog) -> list[ResultRecord]:
    """Return a ResultRecord for each of `tasks`, and add the records to `catalog`.

    An existing result keeps its name. If a new result's name is in use, its group goes into an unused subdirectory,
    which is named after the method if the images were segmented before, and otherwise after the input directory.
    """
    requests = [_create_record(task, config) for task in tasks]
    records = _match_existing(tasks, requests, config, catalog)
    catalog |= {record.entry_name: record for record in records.values()}
    if records:
        plane_counts = {request.source_path: task.plane_count for task, request in zip(tasks, requests, strict=True)}
        _unlist_deleted_inputs(list(records.values()), plane_counts, catalog)
    subdirectory_by_input = {
        record.input_directory: record.subdirectory
        for record in catalog.values()
        if record.settings_digest == config.settings_digest
    }
    indices_by_subdirectory: dict[str | None, list[int]] = defaultdict(list)
    for index, request in enumerate(requests):
        if index not in records:
            indices_by_subdirectory[subdirectory_by_input.get(request.input_directory)].append(index)
    used_names = set(map(fold_name, catalog))
    known_sources = {record.source_path for record in catalog.values()}
    for preferred_subdirectory, indices in indices_by_subdirectory.items():
        group_requests = [requests[index] for index in indices]
        is_other_recipe = any(request.source_path in known_sources for request in group_requests)
        base_name = config.recipe.method_name if is_other_recipe else Path(group_requests[0].input_directory).name
        subdirectory = next(
            candidate
            for candidate in chain(
                [preferred_subdirectory or ""],
                _list_unused_subdirectories(base_name, config.output_directory, used_names),
            )
            if not any(
                fold_name(join_relative_path(candidate, request.entry_name)) in used_names for request in group_requests
            )
        )
        for index, request in zip(indices, group_requests, strict=True):
            name, stem = join_relative_path(subdirectory, request.name), join_relative_path(subdirectory, request.stem)
            records[index] = record = request._replace(name=name, stem=stem, subdirectory=subdirectory)
            catalog[record.entry_name] = record
            used_names.add(fold_name(record.entry_name))
    return [records[index] for index in range(len(tasks))]


def _create_record(task: Task, config: BatchConfig) -> ResultRecord:
    """Return the record that `task` gets if its name is unused."""
    source_path = Path(os.path.realpath(task.path.parent), task.path.name)
    input_directory = os.path.realpath(task.path.parents[task.name.count("/")])
    return ResultRecord(
        task.name,
        task.stem,
        task.plane,
        str(source_path),
        input_directory,
        config.settings_digest,
        f"{config.recipe.title} ({config.projection.title})" if config.projection else config.recipe.title,
    )


def _match_existing(
    tasks: Sequence[Task], requests: Sequence[ResultRecord], config: BatchConfig, catalog: Catalog
) -> dict[int, ResultRecord]:
    """Return the existing results by task index.

    A task matches the result with the same source path, or else one computed from the same content, whose input was
    moved or not recorded.
    """
    eligible_records = [record for record in catalog.values() if record.settings_digest in ("", config.settings_digest)]
    by_source = {(record.source_path, record.plane): record for record in eligible_records}
    matches = {
        index: by_source[request.source_path, request.plane]._replace(is_listed=True)
        for index, request in enumerate(requests)
        if (request.source_path, request.plane) in by_source
    }
    matched_names = {record.entry_name for record in matches.values()}
    by_basename: dict[tuple[str, int], list[ResultRecord]] = defaultdict(list)
    by_relative_stem: dict[tuple[str, int], list[ResultRecord]] = defaultdict(list)
    for record in eligible_records:
        by_basename[posixpath.basename(record.name), record.plane].append(record)
        by_relative_stem[record.stem.removeprefix(f"{record.subdirectory}/"), record.plane].append(record)
    for index, (task, request) in enumerate(zip(tasks, requests, strict=True)):
        if index in matches:
            continue
        candidates = by_relative_stem[task.stem, task.plane][-_MAX_CANDIDATES:]
        candidates += by_basename[task.path.name, task.plane][-_MAX_CANDIDATES:]
        if request.entry_name not in catalog:  # An entry whose stem could not be derived has no record.
            candidates.append(ResultRecord(task.name, task.stem, task.plane))
        unmatched = (record for record in candidates if record.entry_name not in matched_names)
        if match := _find_same_content(task, unmatched, config):
            matches[index] = request._replace(name=match.name, stem=match.stem, subdirectory=match.subdirectory)
            matched_names.add(match.entry_name)
    return matches


def _find_same_content(task: Task, candidates: Iterable[ResultRecord], config: BatchConfig) -> ResultRecord | None:
    """Return the first of `candidates` whose journal key shows that it was computed from `task`'s bytes and recipe."""
    digest = task.image_digest
    configs = (config, config._replace(version=_LEGACY_VERSION))
    pixel_sizes = config.pixel_size_overrides.get_size_texts(task.path)
    for record in candidates:
        if _is_other_file(record.source_path, task.path):
            continue
        if key := journal.read_valid_entry(config.output_directory, record.entry_name).get("key"):
            digest = digest or compute_source_digest(task.path)
            for name, versioned_config in product((record.name, task.name), configs):
                if key == compute_result_key(digest, versioned_config.compute_fingerprint(task), name, pixel_sizes):
                    return record._replace(name=name)
    return None


def _is_other_file(source_path: str, path: Path) -> bool:
    """Return whether `source_path` names an existing file other than `path`."""
    with suppress(OSError, ValueError):
        return bool(source_path) and not path.samefile(source_path)
    return False


def _unlist_deleted_inputs(
    rerun_records: Sequence[ResultRecord], plane_counts: dict[str, int], catalog: Catalog
) -> None:
    """Clear `is_listed` on the records of deleted images and planes in the batches of `rerun_records`.

    `plane_counts` has the current plane count of the batch's readable files, by source path. Result files are kept.
    """
    batch_keys = {(record.input_directory, record.settings_digest) for record in rerun_records}
    for entry_name, record in catalog.items():
        if record.is_listed and (record.input_directory, record.settings_digest) in batch_keys:
            if 0 < plane_counts.get(record.source_path, 0) <= record.plane:
                catalog[entry_name] = record._replace(is_listed=False)
            try:
                os.lstat(record.source_path)
            except (OSError, ValueError) as error:
                catalog[entry_name] = record._replace(is_listed=not isinstance(error, FileNotFoundError))


def _list_unused_subdirectories(base_name: str, output_directory: Path, used_names: set[str]) -> Iterator[str]:
    """Yield `base_name`, `base_name`_2 and so on, skipping names that are in `used_names` or exist on disk."""
    base_name = base_name if is_safe_relative_path(base_name) and not base_name.startswith(".") else "run"
    used_subdirectories = {name.partition("/")[0] for name in used_names if "/" in name}
    for name in chain([base_name], (f"{base_name}_{number}" for number in count(2))):
        if fold_name(name) not in used_subdirectories and not os.path.lexists(output_directory / name):
            yield name
