"""The methods of an open project that count and classify its objects."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from segstudio.api.project_handle import PathLike, ProjectHandle, synchronized
from segstudio.engine.runtime.context import RunContext
from segstudio.services.analysis.counting_report import CountingReport
from segstudio.services.analysis.counting_settings import choose_counting_settings, read_counting_settings
from segstudio.services.analysis.project_classification import ProjectClassification
from segstudio.services.analysis.project_counting import ProjectCounting
from segstudio.services.datasets.discovery import list_image_names
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.project.project import warn_caller
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.recipe_file import read_recipe
from segstudio.services.runs.step_data import parse_steps
from segstudio.services.runs.steps import Step


class AnalysisMethods(ProjectHandle):
    """The part of `OpenProject` that runs recipes and analysis steps."""

    @property
    @synchronized
    def recipe(self) -> dict[str, Any] | None:
        """The recipe that last counted the project, as `load_recipe` returns one, or None if it was never counted."""
        settings = read_counting_settings(self._project)
        return settings.recipe.to_data() if settings else None

    @synchronized
    def count_objects(
        self,
        recipe: PathLike | Mapping[str, Any] | None = None,
        images: PathLike | Iterable[PathLike] | None = None,
        class_name: str | None = None,
        pixel_size: str | None = None,
    ) -> CountingReport:
        """Run a recipe with its steps on each unfinished plane that has no objects, and store the results as objects.

        Each counted plane gets the status "review". One `undo` reverts the whole call. If it is interrupted, the
        finished planes are kept, and another call counts the rest.

        Parameters
        ----------
        recipe : str, os.PathLike or dict, optional
            A recipe file, or a dict as from `load_recipe`. By default it is the project's `recipe`, or else "nuclei".
        images : str, os.PathLike or an iterable of them, optional
            The images to count. By default, all.
        class_name : str, optional
            The class of the objects that no step classifies. By default it is that of the last count, or else
            "nucleus" for the method "nuclei" and "object" for others.
        pixel_size : str, optional
            The physical size of a pixel, such as "0.65 um". It overrides the sizes of the project and the files.
            Without `images`, it is also stored in the project, for the directories of the counted images.

        Returns
        -------
        CountingReport
            `image_count`, `skipped_count`, `object_count`, `class_counts` and `error_messages`.

        Raises
        ------
        ParameterError
            If `recipe`, `class_name` or `pixel_size` is invalid.
        ProjectError
            If one of `images` does not exist, or the project cannot be written.

        Warns
        -----
        UserWarning
            For each image that cannot be read, or that a step does not apply to. It is left unchanged.

        Examples
        --------
        >>> report = project.count_objects({"method": "watershed", "steps": [segstudio.RangeFilter("area", 50)]})
        """
        project = self._project
        if isinstance(recipe, str | os.PathLike):
            parsed_recipe: Recipe | None = read_recipe(Path(recipe))
        else:
            parsed_recipe = None if recipe is None else Recipe.from_data(recipe)
        settings = choose_counting_settings(project, parsed_recipe, class_name)
        paths = self._find_image_paths(images)
        counting = ProjectCounting(
            project,
            settings.recipe,
            list(list_image_names(project.image_directory)) if paths is None else sorted(paths),
            PixelSizeOverrides.from_text(pixel_size),
            settings.class_name,
            stores_pixel_size=paths is None,
        )
        settings.recipe.download_model()
        return _warn_about_errors(counting.count_all_images(self._open_transaction, RunContext()))

    @synchronized
    def classify_objects(
        self,
        steps: Sequence[Step | Mapping[str, Any]] | None = None,
        images: PathLike | Iterable[PathLike] | None = None,
        pixel_size: str | None = None,
    ) -> CountingReport:
        """Give the project's objects their classes from ranges of their measurements, without counting again.

        It applies to corrected and finished images too, and replaces classes that were set by hand, except on locked
        objects. No object is removed. One `undo` reverts it.

        Parameters
        ----------
        steps : list of RangeClassifier or dict, optional
            The steps, of which filters and regions are ignored. By default, those of the project's `recipe`. Without
            `images`, they replace the classifiers of that recipe.
        images : str, os.PathLike or an iterable of them, optional
            The images whose objects are classified. By default, all.
        pixel_size : str, optional
            The physical size of a pixel, such as "0.65 um". It overrides the sizes of the project and the files.

        Returns
        -------
        CountingReport
            `image_count`, `object_count`, `class_counts` and `error_messages`.

        Raises
        ------
        ParameterError
            If a step or `pixel_size` is invalid, or no step gives classes.
        ProjectError
            If one of `images` does not exist, or the project cannot be written.

        Warns
        -----
        UserWarning
            For each image that cannot be read, or that lacks a step's column. It is left unchanged.

        Examples
        --------
        >>> report = project.classify_objects([segstudio.RangeClassifier("area", 500, None, "large", "small")])
        """
        project = self._project
        parsed_steps = choose_counting_settings(project).recipe.steps if steps is None else parse_steps(steps)
        classification = ProjectClassification(
            project, parsed_steps, PixelSizeOverrides.from_text(pixel_size), self._find_image_paths(images)
        ).compute_classes(RunContext())
        with self._open_transaction() as transaction:
            report = classification.stage_classes(transaction)
        return _warn_about_errors(report)


def _warn_about_errors(report: CountingReport) -> CountingReport:
    """Emit each error message of `report` as a warning, and return `report`."""
    for message in report.error_messages:
        warn_caller(message)
    return report
