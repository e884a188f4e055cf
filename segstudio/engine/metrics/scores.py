"""Metrics of the agreement between a segmentation and reference segmentations."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Bools, Doubles, Ints
from segstudio.core.errors import SegStudioError
from segstudio.core.image import Image
from segstudio.core.partition import Partition
from segstudio.engine.measure.intensity_properties import summarise_lab
from segstudio.engine.measure.region_pixels import RegionPixels
from segstudio.engine.measure.region_spans import RegionSpans
from segstudio.engine.metrics import formulas
from segstudio.engine.regions.contingency import ContingencyTable
from segstudio.engine.runtime.context import RunContext


class Metric(NamedTuple):
    """The title and description that users see for a score, and the direction in which it improves."""

    title: str
    description: str
    higher_is_better: bool = True


METRICS = {
    "covering": Metric("Covering", "Each true region's best IoU, weighted by its area."),
    "variation_of_information": Metric("VI", "Variation of information: splitting plus merging, in bits.", False),
    "splitting": Metric("Splitting", "How much the true regions are split (over-segmentation), in bits.", False),
    "merging": Metric("Merging", "How much the true regions are merged (under-segmentation), in bits.", False),
    "rand_index": Metric("Rand", "The fraction of pairs of pixels on which the two agree."),
    "adjusted_rand_index": Metric("Adjusted Rand", "Agreement on pairs of pixels: 1 if identical, and 0 by chance."),
    "boundary_f": Metric("Boundary F", "The harmonic mean of boundary precision and recall."),
    "boundary_precision": Metric("Precision", "The fraction of the run's boundaries that lie near a true one."),
    "boundary_recall": Metric("Recall", "The fraction of the true boundaries that lie near one of the run's."),
    "achievable_accuracy": Metric("Achievable", "Pixel accuracy if each region takes its best true label."),
    "object_f1": Metric("Object F1", "Objects matched one to one at an IoU of 0.5. Label 0 is background."),
    "iou": Metric("IoU", "Intersection over union of the two foregrounds."),
    "dice": Metric("Dice", "The Dice coefficient of the two foregrounds."),
    "missed": Metric("Missed", "The fraction of the true objects that lie mostly in the run's background.", False),
    "invented": Metric("Invented", "The fraction of the run's objects that lie mostly in the true background.", False),
}


class Scores:
    """The scores of a segmentation against its references, as `segstudio.score` returns them.

    Each score is the mean over the references, and is computed on first access. Only invalid and void pixels are
    excluded. Label 0 counts as one region, but never as an object.

    Parameters
    ----------
    partition : Partition
        The segmentation to score.
    references : sequence of ndarray
        Label images (H, W), numbered consecutively, with 0 for background and -1 for void. It may be empty.
    image : Image or None
        The segmented image, which supplies the valid mask and the colours for `explained_variance`.
    base_tables : list of ContingencyTable, optional
        The tables of the partition's base regions against `references`, if already computed.

    Attributes
    ----------
    covering, achievable_accuracy, object_f1, iou, dice : float
        Overlap of regions, objects and foregrounds, from 0 to 1.
    missed, invented : float
        The fraction of the reference's objects that lie mostly in the result's background, and the reverse.
    rand_index, adjusted_rand_index : float
        Agreement on pairs of pixels. Both are 1 for identical segmentations.
    variation_of_information, splitting, merging : float
        Conditional entropies in bits, and their sum. Lower is better.
    boundary_precision, boundary_recall, boundary_f : float
        Agreement of boundary pixels within 0.75% of the image diagonal, without one-to-one matching.
    regions : int
        The number of regions. It needs no reference.
    explained_variance : float
        The fraction of Lab variance that the region means explain. It needs the image, but no reference.

    Raises
    ------
    SegStudioError
        If `image` has no valid pixels, or on access to a score whose reference or image is missing.

    Examples
    --------
    >>> scores = segstudio.score(np.array([[1, 2]]), np.array([[1, 1]]))
    >>> scores.covering, scores.splitting, scores.merging
    (0.5, 1.0, 0.0)
    """

    def __init__(
        self,
        partition: Partition,
        references: Sequence[Ints],
        image: Image | None,
        base_tables: list[ContingencyTable] | None = None,
    ) -> None:
        self._partition, self._references, self._image, self._base_tables = partition, references, image, base_tables
        self._base_component_tables: dict[int, ContingencyTable] = {}
        self._valid = image.valid if image else None
        if self._valid is not None and not self._valid.any():
            raise SegStudioError("The image has no valid pixels to score.")

    def score_cut(self, region_count: int) -> Scores:
        """Return the scores of the same merge tree cut into `region_count` regions.

        The contingency tables are reused, so only the boundary scores need a pass over the pixels.
        """
        cut_scores = Scores(self._partition.cut(region_count), self._references, self._image, self._get_base_tables())
        cut_scores._base_component_tables = self._base_component_tables
        return cut_scores

    def score_cuts(self, region_counts: Iterable[int]) -> dict[int, Scores]:
        """Return the scores of the cut at each of `region_counts`, keyed by count in descending order.

        Each cut's contingency tables are derived from the next finer cut, which is faster than from the base regions.
        """
        scores_by_count: dict[int, Scores] = {}
        finer_scores = self.score_cut(self._partition.base_count)
        for region_count in sorted(set(region_counts), reverse=True):
            scores_by_count[region_count] = cut_scores = self.score_cut(region_count)
            lookup = cut_scores._partition.label_lookup[finer_scores._partition.region_representatives]
            cut_scores.contingency_tables = [table.relabel_result(lookup) for table in finer_scores.contingency_tables]
            finer_scores = cut_scores
        return scores_by_count

    def __repr__(self) -> str:
        return f"Scores({', '.join(f'{name}={value:.4g}' for name, value in self.as_dict().items())})"

    def as_dict(self) -> dict[str, float]:
        """Compute every score that the given references and image allow, except `missed` and `invented`.

        Returns
        -------
        dict of str to float
            The scores, keyed by attribute name.
        """
        names = ["regions", *["explained_variance"] * bool(self._image), *(METRICS if self._references else ())]
        return {name: getattr(self, name) for name in names if name not in ("missed", "invented")}

    @property
    def reference_count(self) -> int:
        """The number of reference segmentations."""
        return len(self._references)

    @cached_property
    def regions(self) -> int:
        """The number of regions in the segmentation."""
        return self._partition.count if self._image else int(np.count_nonzero(np.bincount(self._labels.ravel())[1:]))

    @cached_property
    def explained_variance(self) -> float:
        """The fraction of the variance in L*a*b* that the regions' means account for."""
        image = self._image
        if image is None:
            raise SegStudioError(
                "explained_variance needs the image, so result must be a Segmentation, not a label array."
            )
        labels = (self._labels + 1) * (True if self._valid is None else self._valid)
        regions = RegionPixels(RegionSpans.from_labels(labels, int(labels.max()), RunContext()), None)
        summary = summarise_lab(image, regions, RunContext())
        areas, means = regions.pixel_counts, summary["mean"]
        between_variance = areas @ ((means - np.average(means, axis=0, weights=areas)) ** 2).sum(axis=1)
        within_variance = areas @ (summary["std"] ** 2).sum(axis=1)
        return 1.0 if within_variance < 1e-9 else float(between_variance / (between_variance + within_variance))

    @cached_property
    def covering(self) -> float:
        """Each reference region's best IoU, weighted by its area."""
        return self._average_over_references(formulas.compute_covering)

    @cached_property
    def achievable_accuracy(self) -> float:
        """The fraction of pixels that would be correct if each region took its best reference label."""
        return self._average_over_references(formulas.compute_achievable_accuracy)

    @cached_property
    def rand_index(self) -> float:
        """The fraction of pixel pairs that both segmentations group together, or both separate."""
        return self._average_over_references(formulas.compute_rand_index)

    @cached_property
    def adjusted_rand_index(self) -> float:
        """The Rand index corrected for chance: 1 if identical, and 0 on average for random labels."""
        return self._average_over_references(formulas.compute_adjusted_rand_index)

    @cached_property
    def splitting(self) -> float:
        """H(result | reference) in bits: over-segmentation."""
        return self._average_over_references(
            lambda table: table.compute_conditional_entropy(table.reference_areas[table.reference_labels])
        )

    @cached_property
    def merging(self) -> float:
        """H(reference | result) in bits: under-segmentation."""
        return self._average_over_references(
            lambda table: table.compute_conditional_entropy(table.result_areas[table.result_labels])
        )

    @property
    def variation_of_information(self) -> float:
        """The sum of `splitting` and `merging`, in bits."""
        return self.splitting + self.merging

    @cached_property
    def iou(self) -> float:
        """The intersection over union of the two foregrounds (labels above 0)."""
        return self._average_over_references(formulas.compute_foreground_iou)

    @cached_property
    def dice(self) -> float:
        """The Dice coefficient of the two foregrounds (labels above 0)."""
        return self._average_over_references(formulas.compute_foreground_dice)

    @cached_property
    def object_f1(self) -> float:
        """The F1 score of objects matched one to one at an IoU of at least 0.5."""
        return self._average_over_object_tables(formulas.compute_object_f1)

    @cached_property
    def missed(self) -> float:
        """The fraction of the reference's objects that lie mostly in the result's background."""
        return self._average_over_object_tables(formulas.compute_missed_fraction)

    @cached_property
    def invented(self) -> float:
        """The fraction of the result's objects that lie mostly in the reference's background."""
        return self._average_over_object_tables(formulas.compute_invented_fraction)

    @property
    def boundary_precision(self) -> float:
        """The fraction of the result's boundary pixels that are near a reference boundary."""
        return float(self._boundary_precision_recall[:, 0].mean())

    @property
    def boundary_recall(self) -> float:
        """The fraction of the reference's boundary pixels that are near a result boundary."""
        return float(self._boundary_precision_recall[:, 1].mean())

    @property
    def boundary_f(self) -> float:
        """The harmonic mean of boundary precision and recall."""
        precision, recall = self._boundary_precision_recall.T
        return float(np.mean(2 * precision * recall / np.maximum(precision + recall, 1e-300)))

    @cached_property
    def _boundary_precision_recall(self) -> Doubles:
        """(references, 2): the boundary precision and recall against each reference."""
        self._check_references()
        return formulas.compute_boundary_precision_recall(self._labels, self._references, self._scored_masks)

    @cached_property
    def contingency_tables(self) -> list[ContingencyTable]:
        """The contingency table of the segmentation against each reference."""
        partition = self._partition
        base_tables = self._get_base_tables()
        return (
            base_tables
            if partition.count == partition.base_count
            else [table.relabel_result(partition.label_lookup) for table in base_tables]
        )

    @cached_property
    def _scored_masks(self) -> list[Bools | None]:
        """The pixels that are compared with each reference, or None for all of them."""
        return [formulas.find_scored_pixels(reference, self._valid) for reference in self._references]

    @property
    def _labels(self) -> Ints:
        return self._partition.get_labels_in(slice(None))

    def _get_object_table(self, reference_index: int) -> ContingencyTable:
        """Return the contingency table of objects against the reference at `reference_index`.

        In a binary reference, each connected component is an object, unless the result is binary too.
        """
        table = self.contingency_tables[reference_index]
        partition = self._partition
        if (
            np.count_nonzero(table.reference_areas[1:]) != 1
            or np.count_nonzero(table.result_areas[1:]) == 1
            or not table.reference_areas[0]
        ):
            return table
        if reference_index not in self._base_component_tables:
            components = np.asarray(
                cv2.connectedComponents((self._references[reference_index] > 0).view(np.uint8))[1], np.int32
            )
            self._base_component_tables[reference_index] = ContingencyTable.from_labels(
                partition.base, components, self._scored_masks[reference_index]
            )
        return self._base_component_tables[reference_index].relabel_result(partition.label_lookup)

    def _get_base_tables(self) -> list[ContingencyTable]:
        self._check_references()
        if self._base_tables is None:
            self._base_tables = [
                ContingencyTable.from_labels(self._partition.base, reference, is_scored)
                for reference, is_scored in zip(self._references, self._scored_masks, strict=True)
            ]
        return self._base_tables

    def _average_over_references(self, compute_score: Callable[[ContingencyTable], float]) -> float:
        return float(np.mean([compute_score(table) for table in self.contingency_tables]))

    def _average_over_object_tables(self, compute_score: Callable[[ContingencyTable], float]) -> float:
        tables = map(self._get_object_table, range(len(self.contingency_tables)))
        return float(np.mean([compute_score(table) for table in tables]))

    def _check_references(self) -> None:
        if not self._references:
            raise SegStudioError("This score needs a reference, but none was given. Pass one as truth.")


def get_image_weight(metric_name: str, reference_count: int) -> int:
    """Return an image's weight in a data set's mean of `metric_name`: `reference_count` for covering, otherwise 1."""
    return reference_count if metric_name == "covering" else 1


def average_dataset_score(scores: Sequence[Scores], metric_name: str) -> float:
    """Return the mean of `metric_name` over the images' `scores`. The weights are `get_image_weight`'s."""
    weights = [get_image_weight(metric_name, image_scores.reference_count) for image_scores in scores]
    return float(np.average([getattr(image_scores, metric_name) for image_scores in scores], weights=weights))
