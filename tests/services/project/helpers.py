"""Projects whose objects are identified by the seeds of their masks."""

import sqlite3
from contextlib import closing

import numpy as np

import segstudio


def create_mask(seed):
    return np.random.default_rng(seed).random((20, 30)) < 0.4


_SEEDS = {create_mask(seed).tobytes(): seed for seed in range(200)}


def add_objects(project, seeds, image="a.png"):
    return [project.add_object(image, create_mask(seed), f"class {seed % 3}") for seed in seeds]


def write_objects(path, seeds, image="a.png"):
    with segstudio.open_project(path) as project:
        add_objects(project, seeds, image)


def list_seeds(project):
    """Return the sorted seeds of all objects. An inexact mask raises KeyError."""
    return sorted(_SEEDS[record.mask.tobytes()] for image in project.images for record in project.objects(image))


def read_seeds(path):
    with segstudio.open_project(path) as project:
        return list_seeds(project)


def execute_script(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def query_rows(path, query):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()
