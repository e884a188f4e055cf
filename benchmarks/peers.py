"""The peer libraries' workloads, which run in their own virtual environment.

Each `prepare_*` function does the untimed setup and returns the callable to time.
"""

import os
import warnings

import cv2
import numpy as np

from benchmarks.references import create_disc_labels, create_reference_labels

_VIEW_SIZE = (1600, 1000)


def prepare_opencv_felzenszwalb(image):
    return lambda: cv2.ximgproc.segmentation.createGraphSegmentation(0.8, 300, 50).processImage(image)


def prepare_skimage_felzenszwalb(image):
    from skimage.segmentation import felzenszwalb

    return lambda: felzenszwalb(image, scale=300, sigma=0.8, min_size=50)


def prepare_fast_slic(image):
    from fast_slic.avx2 import SlicAvx2

    return lambda: SlicAvx2(num_components=400, compactness=10).iterate(image)


def prepare_opencv_kmeans(image):
    def cluster_pixels():
        points = _convert_to_lab(image).reshape(-1, 3)
        criteria = cv2.TERM_CRITERIA_MAX_ITER + cv2.TERM_CRITERIA_EPS, 100, 0.01
        return cv2.kmeans(points, 8, None, criteria, 1, cv2.KMEANS_PP_CENTERS)[1].reshape(image.shape[:2])

    return cluster_pixels


def prepare_skimage_slic(image):
    from skimage.segmentation import slic

    return lambda: slic(image, n_segments=400)


def prepare_opencv_meanshift(image):
    return lambda: cv2.pyrMeanShiftFiltering(image, 16, 19, maxLevel=0)


def prepare_higra_linkage(image, linkage):
    import higra

    def build_tree():
        features, graph = _convert_to_lab(image), higra.get_8_adjacency_graph(image.shape[:2])
        if linkage == "ward":
            tree, heights = higra.binary_partition_tree_ward_linkage(graph, features.reshape(-1, 3))
        else:
            weights = higra.weight_graph(graph, features, higra.WeightFunction.L2)
            tree, heights = getattr(higra, f"binary_partition_tree_{linkage}_linkage")(graph, weights)
        return tree.num_leaves(), len(heights)

    return build_tree


def prepare_sklearn_spectral(image):
    """Prepare spectral clustering with SegStudio's default affinities on the 4-connected pixel graph."""
    from scipy.sparse import coo_matrix
    from sklearn.cluster import spectral_clustering

    def cluster_pixels():
        points, pixel_indices = (
            _convert_to_lab(image).reshape(-1, 3).astype(float),
            np.arange(image.size // 3, dtype=np.int32),
        )
        pixel_indices = pixel_indices.reshape(image.shape[:2])
        first, second = (
            np.r_[pixel_indices[:, :-1].ravel(), pixel_indices[:-1].ravel()],
            np.r_[pixel_indices[:, 1:].ravel(), pixel_indices[1:].ravel()],
        )
        affinities = np.exp(-((points[first] - points[second]) ** 2).sum(axis=1) / (2 * 2.8**2))
        upper_triangle = coo_matrix(
            (np.maximum(affinities, 1e-3) * np.exp(-1 / 32), (first, second)), (pixel_indices.size,) * 2
        )
        with warnings.catch_warnings(action="ignore"):
            return spectral_clustering(
                upper_triangle + upper_triangle.T, n_clusters=8, eigen_solver="amg", n_init=1, random_state=0
            )

    return cluster_pixels


def prepare_skimage_ncut(image):
    from skimage.graph import cut_normalized, rag_mean_color
    from skimage.segmentation import slic

    def cut_graph():
        labels = slic(image, n_segments=400)
        return cut_normalized(labels, rag_mean_color(image, labels, mode="similarity"), rng=0)

    return cut_graph


def prepare_skimage_regionprops(image, labels):
    from skimage.measure import regionprops_table

    properties = ("area", "centroid", "bbox", "perimeter", "eccentricity", "intensity_mean", "intensity_std")
    return lambda: regionprops_table(labels, image, properties)


def prepare_skimage_measuring(image):
    from skimage.measure import regionprops_table

    labels = create_disc_labels(image.shape[:2])
    properties = (
        *("area", "centroid", "bbox", "perimeter", "eccentricity", "solidity", "feret_diameter_max"),
        *("axis_major_length", "axis_minor_length"),
        *(f"intensity_{name}" for name in ("mean", "std", "min", "max", "median")),
    )
    return lambda: regionprops_table(labels, image, properties)


def prepare_skimage_scoring(image, labels):
    from skimage.metrics import adapted_rand_error, variation_of_information

    reference = create_reference_labels(labels)
    return lambda: (variation_of_information(reference, labels), adapted_rand_error(reference, labels))


def prepare_pyqtgraph_recolour(image, labels):
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    import pyqtgraph

    app, random = pyqtgraph.mkQApp(), np.random.default_rng(0)
    window, label_count = pyqtgraph.GraphicsLayoutWidget(size=_VIEW_SIZE, show=True), int(labels.max()) + 1
    item = pyqtgraph.ImageItem(labels, axisOrder="row-major", levels=(0, label_count))
    window.addViewBox(lockAspect=True).addItem(item)

    def recolour_labels():
        item.setLookupTable(random.integers(0, 256, (label_count, 4), np.uint8))
        window.viewport().repaint()
        app.processEvents()

    return recolour_labels


def _convert_to_lab(image):
    return cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
