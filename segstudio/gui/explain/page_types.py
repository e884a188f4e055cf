"""The Explain pages by id. The panel imports them when it is first shown."""

from typing import Any

from segstudio.engine.pipeline.method import ExplainPageId, Method
from segstudio.gui.explain.clustering_pages import KMeansPage, MeanShiftPage
from segstudio.gui.explain.density_page import DensityPage
from segstudio.gui.explain.energy_page import EnergyPage
from segstudio.gui.explain.feature_pages import FeaturePlanesPage, FeatureSpacePage
from segstudio.gui.explain.graph_pages import AffinityMatrixPage, EmbeddingPage, GraphPage
from segstudio.gui.explain.page import ExplainPage
from segstudio.gui.explain.region_pair_pages import CuesPage, MergeRulePage
from segstudio.gui.explain.spectral_pages import AffinitiesPage, EigenvectorsPage, SplitsPage
from segstudio.gui.explain.tree_page import MergeTreePage

_COMMON_PAGE_TYPES = (FeaturePlanesPage, FeatureSpacePage)
_PAGE_TYPES: dict[ExplainPageId, type[ExplainPage]] = {
    "affinities": AffinitiesPage,
    "affinity_matrix": AffinityMatrixPage,
    "cues": CuesPage,
    "density": DensityPage,
    "eigenvectors": EigenvectorsPage,
    "embedding": EmbeddingPage,
    "energy": EnergyPage,
    "graph": GraphPage,
    "iterations": KMeansPage,
    "merge_rule": MergeRulePage,
    "merge_tree": MergeTreePage,
    "mode_seeking": MeanShiftPage,
    "splits": SplitsPage,
}


def list_page_types(method: Method[Any]) -> tuple[type[ExplainPage], ...]:
    """Return the types of the pages of `method`, followed by those that every method has."""
    return (*(_PAGE_TYPES[page_id] for page_id in method.explain_pages), *_COMMON_PAGE_TYPES)
