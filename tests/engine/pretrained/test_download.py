"""Lookup, download, verification and removal of a model, against a local server."""

import errno
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
from PIL import Image

from segstudio.core.errors import ModelError, SegStudioError
from segstudio.engine.dino.model import DINO_MODEL
from segstudio.engine.pretrained import checksums
from segstudio.engine.pretrained.download import DownloadError, download_model, download_model_if_needed, remove_model
from segstudio.engine.pretrained.model_spec import ModelState
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.engine.sam.model import SAM_MODEL, WEIGHTS_FILE

TIMEOUT_SECONDS = 60


def assert_model_intact(hub):
    directory = SAM_MODEL.find_directory(None)
    assert {name: (directory / name).read_bytes() for name in hub.contents} == hub.contents
    assert not list(SAM_MODEL.cache_directory.rglob("*.incomplete"))


def create_linked_snapshot(hub, revision):
    """Cache the files as the hub client of release 0.1.0 did: as links to blobs, under the ref `main`."""
    directory = SAM_MODEL.cache_directory
    for subdirectory in ("blobs", "refs", f"snapshots/{revision}"):
        (directory / subdirectory).mkdir(parents=True)
    (directory / "refs" / "main").write_text(revision)
    for file in SAM_MODEL.files:
        (directory / "blobs" / file.sha256).write_bytes(hub.contents[file.name])
        (directory / "snapshots" / revision / file.name).symlink_to(f"../../blobs/{file.sha256}")
    return directory / "snapshots" / revision


def write_partial_weights(content):
    path = SAM_MODEL.get_partial_path(SAM_MODEL.files[-1])
    path.parent.mkdir(parents=True)
    path.write_bytes(content)


def wait_until_received(byte_count):
    path, deadline = SAM_MODEL.get_partial_path(SAM_MODEL.files[-1]), time.monotonic() + TIMEOUT_SECONDS
    while not (path.exists() and path.stat().st_size == byte_count):
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_download_model_if_needed_downloads_once_into_hub_cache(hub, capsys):
    with pytest.raises(ModelError, match=r"needs its model. Download it \(1 MB\)"):
        SAM_MODEL.find_directory(None)
    for location in (None, SAM_MODEL.repository):
        download_model_if_needed(SAM_MODEL, location)
    assert hub.requests == [("config.json", 0), (WEIGHTS_FILE, 0)]
    assert f"Downloading {SAM_MODEL.repository}: 100%" in capsys.readouterr().err
    assert_model_intact(hub)
    cached_path = huggingface_hub.try_to_load_from_cache(
        SAM_MODEL.repository, WEIGHTS_FILE, revision=SAM_MODEL.revision
    )
    assert Path(cached_path).parent == SAM_MODEL.find_directory(None)


def test_local_directory_is_validated_and_never_downloaded(hub, tmp_path):
    download_model_if_needed(SAM_MODEL, str(tmp_path))
    assert hub.requests == []
    with pytest.raises(ModelError, match=r"There is no config\.json in"):
        SAM_MODEL.find_directory(str(tmp_path))


@pytest.mark.parametrize("revision", [SAM_MODEL.revision, "0" * 40])
def test_model_of_earlier_release_is_found_and_hashed_once(hub, revision, monkeypatch):
    directory = create_linked_snapshot(hub, revision)
    assert SAM_MODEL.get_state() == ModelState.UNVERIFIED
    download_model_if_needed(SAM_MODEL, None)
    monkeypatch.setattr(checksums, "_checksums_by_record_path", {})
    monkeypatch.delattr("segstudio.engine.pretrained.model_spec.compute_checksum")
    assert (SAM_MODEL.find_directory(None), hub.requests) == (directory, [])


@pytest.mark.parametrize("damaged_size", [10, 1_000_000])
def test_damaged_cached_file_is_detected_and_replaced(hub, damaged_size):
    path = create_linked_snapshot(hub, SAM_MODEL.revision) / WEIGHTS_FILE
    SAM_MODEL.find_directory(None)
    path.write_bytes(bytes(damaged_size))
    os.utime(path, (1, 1))  # The file system's clock may not have advanced since the first write.
    with pytest.raises(ModelError, match="is damaged"):
        SAM_MODEL.find_directory(None)
    assert not SAM_MODEL.is_downloaded()
    download_model_if_needed(SAM_MODEL, None)
    assert hub.requests == [(WEIGHTS_FILE, 0)]
    assert path.is_symlink()
    assert_model_intact(hub)


def test_stalled_download_is_cancelled_and_resumed(hub):
    hub.stall_offset, fractions, context = 400_000, [], RunContext()
    with ThreadPoolExecutor() as executor:
        future = executor.submit(download_model, SAM_MODEL, context)
        wait_until_received(400_000)
        with pytest.raises(SegStudioError, match="is being downloaded"):
            remove_model(SAM_MODEL)
        context.cancel_event.set()
        assert isinstance(future.exception(TIMEOUT_SECONDS), Cancelled)
    assert SAM_MODEL.get_state() == ModelState.PARTIAL
    hub.resume_event.set()
    download_model(SAM_MODEL, RunContext(on_progress=fractions.append))
    assert hub.weights_offsets == [0, 400_000]
    assert (fractions[0] > 0.4, fractions[-1], fractions) == (True, 1, sorted(fractions))
    assert_model_intact(hub)


def test_download_resumes_after_process_is_killed(hub):
    hub.stall_offset = 300_000
    script = (
        "from segstudio.engine.pretrained.download import *; from segstudio.engine.pretrained.model_spec import *;"
        f"download_model_if_needed({SAM_MODEL!r}, None)"
    )
    directory = SAM_MODEL.cache_directory.parent
    variables = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
    variables |= {"HF_HUB_CACHE": str(directory), "SEGSTUDIO_CACHE": str(directory.parent / "cache")}
    with subprocess.Popen([sys.executable, "-c", script], env=os.environ | variables) as process:
        try:
            wait_until_received(300_000)
        finally:
            process.kill()
    hub.resume_event.set()
    download_model(SAM_MODEL, RunContext())
    assert hub.weights_offsets == [0, 300_000]
    assert_model_intact(hub)


def test_download_resumes_after_dropped_connections(hub):
    hub.max_response_bytes = 400_000
    download_model(SAM_MODEL, RunContext())
    assert hub.weights_offsets == [0, 400_000, 800_000]
    assert_model_intact(hub)


def test_download_restarts_if_server_ignores_range(hub):
    hub.supports_ranges = False
    write_partial_weights(hub.contents[WEIGHTS_FILE][:1000])
    download_model(SAM_MODEL, RunContext())
    assert hub.weights_offsets == [1000]
    assert_model_intact(hub)


def test_download_restarts_if_partial_file_is_damaged(hub):
    write_partial_weights(bytes(1000))
    download_model(SAM_MODEL, RunContext())
    assert hub.weights_offsets == [1000, 0]
    assert_model_intact(hub)


def test_concurrent_downloads_transfer_each_file_once(hub):
    barrier = threading.Barrier(2)
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(lambda _: (barrier.wait(), download_model(SAM_MODEL, RunContext())), range(2)))
    assert hub.weights_offsets == [0]
    assert_model_intact(hub)


@pytest.mark.parametrize("size", [0, 500, 1_000_000, 3_000_000])
def test_download_discards_damaged_response(hub, size):
    hub.contents[WEIGHTS_FILE] = bytes(size)
    with pytest.raises(DownloadError, match=r"model\.safetensors arrived damaged"):
        download_model(SAM_MODEL, RunContext())
    assert [path.name for path in SAM_MODEL.cache_directory.rglob("*") if path.is_file()] == ["config.json"]


@pytest.mark.parametrize(
    ("status", "message"), [(401, "not authorised"), (403, "not authorised"), (404, "revision"), (503, "again later")]
)
def test_download_explains_http_error(hub, status, message):
    hub.error_status = status
    with pytest.raises(DownloadError, match=message):
        download_model(SAM_MODEL, RunContext())
    assert SAM_MODEL.get_state() == ModelState.MISSING


def test_download_explains_unreachable_hub_and_offline_mode(hub, monkeypatch):
    hub.max_response_bytes = 0
    with pytest.raises(DownloadError, match=r"offline, or cannot reach 127\.0\.0\.1 .* connection .* folder"):
        download_model(SAM_MODEL, RunContext())
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(DownloadError, match="HF_HUB_OFFLINE is set"):
        download_model(SAM_MODEL, RunContext())
    assert len(hub.requests) == 1


def test_download_explains_full_disk_before_and_during_transfer(hub, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
        with pytest.raises(DownloadError, match="is full"):
            download_model(SAM_MODEL, RunContext())
    assert hub.weights_offsets == []
    monkeypatch.setattr("segstudio.engine.pretrained.download._append_chunks", raise_disk_full)
    with pytest.raises(DownloadError, match="is full"):
        download_model(SAM_MODEL, RunContext())


def test_remove_model_deletes_blobs_and_keeps_other_files(hub):
    other_path = create_linked_snapshot(hub, SAM_MODEL.revision) / "checkpoint.pt"
    other_path.touch()
    remove_model(SAM_MODEL)
    assert {path.name for path in SAM_MODEL.cache_directory.rglob("*") if path.is_file()} == {"main", other_path.name}
    assert SAM_MODEL.get_state() == ModelState.MISSING


def test_models_command_lists_downloads_and_removes(hub, cli):
    assert cli("models")[1].split()[5:] == [
        *("sam", "1", "MB", "Apache", "2.0", "not", "downloaded"),
        str(SAM_MODEL.pinned_directory),
        *("dinov2", "88", "MB", "Apache", "2.0", "not", "downloaded"),
        str(DINO_MODEL.pinned_directory),
    ]
    assert [cli(f"models download {name}")[0] for name in ("sam", SAM_MODEL.repository)] == [0, 0]
    assert hub.weights_offsets == [0]
    assert "2.0  downloaded" in cli("models")[1]
    assert cli("models remove sam")[:2] == (0, f"Removed {SAM_MODEL.repository}.\n")
    assert not SAM_MODEL.cache_directory.exists()
    assert cli("models remove sam")[:2] == (0, f"{SAM_MODEL.repository} is not downloaded.\n")


def test_models_command_reports_unknown_name_and_failed_download(hub, cli):
    exit_code, _, stderr = cli("models download sma")
    assert (exit_code, "Choose from: sam" in stderr) == (2, True)
    hub.error_status = 401
    exit_code, _, stderr = cli("models download sam")
    assert (exit_code, "not authorised" in stderr) == (1, True)


def test_models_download_command_rehashes_file_with_recorded_checksum(hub, cli):
    path = create_linked_snapshot(hub, SAM_MODEL.revision) / WEIGHTS_FILE
    path.write_bytes(bytes(1_000_000))
    checksums.record_checksum(path, SAM_MODEL.files[-1].sha256)
    assert cli("models download sam")[0] == 0
    assert_model_intact(hub)


def test_run_command_downloads_model_of_named_method(hub, cli, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    hub.error_status = 401
    exit_code, _, stderr = cli("run a.png --out masks --method sam")
    assert (exit_code, "not authorised" in stderr) == (1, True)
