"""Pytest configuration and the fixtures that all tests share."""

import gc
import os
import random
import threading

import pytest
from hypothesis import settings

os.environ["QT_QPA_PLATFORM"] = "offscreen"

settings.register_profile("repeatable", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("repeatable")

pytest.register_assert_rewrite("tests.sample_images", "tests.driver")


def pytest_xdist_auto_num_workers():
    """Use one worker more than the core count, since GUI tests spend half of their time waiting for timers."""
    return os.cpu_count() + 1


def pytest_collection_finish():
    gc.freeze()  # The garbage collection after each GUI test then skips the imported modules.


@pytest.fixture(autouse=True)
def isolate_settings(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SEGSTUDIO_SETTINGS", str(tmp_path_factory.mktemp("settings")))


@pytest.fixture(scope="session")
def warm_up_once():
    """Return `warm_up_kernels` limited to one complete run in each process, which saves 0.1 s for every window."""
    from segstudio.engine.registry.warmup import warm_up_kernels

    completed_event = threading.Event()

    def warm_up(context):
        if not completed_event.is_set():
            warm_up_kernels(context)
            completed_event.set()

    return warm_up


@pytest.fixture
def launch(qtbot, monkeypatch, warm_up_once):
    """Yield a function that opens a main window and returns its Driver. Fail the test if a thread or widget leaks."""
    from tests.driver import Driver, assert_no_leaked_widgets

    monkeypatch.setattr("segstudio.gui.state.measurement_scheduler.warm_up_kernels", warm_up_once)
    drivers = []

    def open_window(*arguments, **options):
        drivers.append(Driver(qtbot, *arguments, **options))
        return drivers[-1]

    yield open_window
    for driver in drivers:
        driver.close_window()
    assert_no_leaked_widgets()


@pytest.fixture
def app(launch):
    """Return the Driver of a window that shows the default sample image, segmented."""
    return launch()


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command line in `tmp_path` and returns (exit code, stdout, stderr)."""
    from segstudio.__main__ import main

    monkeypatch.chdir(tmp_path)

    def run_command(command_line):
        try:
            exit_code = main(command_line.split())
        except SystemExit as system_exit:
            exit_code = system_exit.code
        return exit_code, *capsys.readouterr()

    return run_command


def download_or_skip(model):
    """Return the directory of the published `model`, downloading it if needed. Skip the test if offline."""
    from segstudio.engine.pretrained.download import OfflineError, download_model_if_needed

    try:
        download_model_if_needed(model, None)
    except OfflineError as error:
        pytest.skip(str(error))
    return model.find_directory(None)


@pytest.fixture(scope="session")
def model_directory():
    """Return the directory of the published Segment Anything model."""
    from segstudio.engine.sam.model import SAM_MODEL

    return download_or_skip(SAM_MODEL)


@pytest.fixture(scope="session")
def dino_directory():
    """Return the directory of the published DINOv2 model."""
    from segstudio.engine.dino.model import DINO_MODEL

    return download_or_skip(DINO_MODEL)


@pytest.fixture
def empty_hub_cache(tmp_path, monkeypatch):
    """Use an empty hub cache, in which no model is downloaded."""
    from tests.hub_server import use_empty_hub_cache

    use_empty_hub_cache(monkeypatch, tmp_path)


@pytest.fixture
def hub(empty_hub_cache, monkeypatch):
    """Yield a local HubServer that replaces the hub, and replace the files of SAM_MODEL with its 1 MB of noise."""
    from tests.hub_server import install_hub_server

    server = install_hub_server(monkeypatch, random.Random(0).randbytes(1_000_000))
    yield server
    server.stop()


@pytest.fixture(autouse=True)
def isolate_array_caches(tmp_path_factory, monkeypatch):
    """Keep the tests' embeddings out of the user's cache directory, and those of earlier runs out of the tests."""
    directory = tmp_path_factory.getbasetemp() / "cache"
    monkeypatch.setattr("segstudio.engine.runtime.array_cache.get_cache_directory", lambda: directory)


@pytest.fixture(autouse=True)
def disable_region_embeddings(monkeypatch):
    """Make the stroke classifier's results and speed independent of whether this computer has DINOv2."""
    monkeypatch.setattr("segstudio.engine.prediction.region_embeddings.can_compute_embeddings", lambda: False)
