"""The lessons on the methods that treat an image as a graph."""

from segstudio.engine.rendering.overlay import ViewMode
from segstudio.gui.lessons.lesson import Lesson, LessonStep, PlaygroundPreset, create_sweep

_SCALE_PANES = create_sweep("felzenszwalb", "scale", (100, 1500), min_size=0, sigma=2)
_CRITERION_PANES = create_sweep("ncut", "criterion", ("mincut", "ncut"), regions=2, feature_sigma=12)
_SPECTRAL_PANES = [{"method": "spectral", "clusters": 5, "feature_sigma": 3}]
_LAPLACIANS = ("unnormalized", "random_walk", "symmetric")

_MERGE_RULE = Lesson(
    "felzenszwalb",
    "Felzenszwalb's merge rule",
    (
        LessonStep(
            "A small k",
            "Two components merge only if the lightest edge between them is shorter than both bars. A bar is the "
            "component's inner variation, plus k/|C| at its pale end. With a small Scale (k), the coins stay in "
            "pieces.",
            "Coins",
            _SCALE_PANES,
            ViewMode.COLOURS,
            explain_page="Merge rule",
            selected_point=(155, 128),
        ),
        LessonStep(
            "A large k",
            "k/|C| is large for a small component, and vanishes for a large one. A larger k therefore lets components "
            "grow further before they need evidence of similarity, and leaves fewer regions.",
            "Coins",
            _SCALE_PANES,
            ViewMode.COLOURS,
            active_index=1,
            explain_page="Merge rule",
            selected_point=(155, 128),
        ),
    ),
)

_CUTS = Lesson(
    "cuts",
    "Minimum cut and normalized cut",
    (
        LessonStep(
            "An image as a graph",
            "Each superpixel is a node, and an edge joins it to each neighbour, with a high weight if the two are "
            "alike. A segmentation cuts edges, and a good one cuts weak ones. Click the image to see another part of "
            "the graph.",
            "Cameraman",
            _CRITERION_PANES[1:],
            explain_page="Graph",
            figure_plots=("plot Graph edges by weight *",),
            selected_point=(200, 130),
        ),
        LessonStep(
            "The minimum cut",
            "The minimum cut removes the edges of least total weight. A short boundary has few edges, so it separates "
            "only a tiny region: find it at the man's collar in pane 1.",
            "Cameraman",
            _CRITERION_PANES,
            ViewMode.COLOURS,
            explain_page="Splits",
            figure_plots=(),
            playground=PlaygroundPreset("outliers", "mincut"),
        ),
        LessonStep(
            "The normalized cut",
            "Ncut divides the cut's weight by the total affinity of each side, which penalises a small side. It "
            "separates the man from the background. The split is a threshold on the Fiedler vector, shown below.",
            "Cameraman",
            _CRITERION_PANES,
            ViewMode.COLOURS,
            active_index=1,
            explain_page="Splits",
            figure_plots=("thumbnail The split 0",),
        ),
        LessonStep(
            "Cutting again",
            "Each part is cut in turn. Repeated minimum cuts only remove more specks. Normalized cuts give large "
            "regions, but their preference for balance can also divide an even area, such as the sky.",
            "Cameraman",
            create_sweep("ncut", "criterion", ("mincut", "ncut"), regions=6, feature_sigma=12),
            ViewMode.COLOURS,
            active_index=1,
        ),
    ),
)

_SPECTRAL = Lesson(
    "laplacians",
    "The three Laplacians",
    (
        LessonStep(
            "The affinity matrix",
            "The matrix W has a row and a column for each superpixel, and holds the weights of their edges. Ordered by "
            "cluster, nearly all of its weight lies in blocks on the diagonal. Spectral clustering looks for that "
            "order.",
            "Cameraman",
            _SPECTRAL_PANES,
            ViewMode.COLOURS,
            explain_page="Affinity matrix",
        ),
        LessonStep(
            "Eigenvectors",
            "With affinities W and degrees D, the Laplacian is L = D − W. Its eigenvectors of the smallest eigenvalues "
            "are nearly constant within well-connected parts, so k-means on them finds those parts. Click one to see "
            "it in the pane.",
            "Cameraman",
            _SPECTRAL_PANES,
            explain_page="Eigenvectors",
            figure_plots=("thumbnail Eigenvectors [12]",),
        ),
        LessonStep(
            "The embedding",
            "Each superpixel becomes a point whose coordinates are its entries in the eigenvectors. Strongly connected "
            "ones lie close together, whatever the shape of their part, so k-means can separate the parts. Choose "
            "other eigenvectors for the axes.",
            "Cameraman",
            _SPECTRAL_PANES,
            ViewMode.COLOURS,
            explain_page="Embedding",
            playground=PlaygroundPreset("rings", "spectral"),
        ),
        LessonStep(
            "Where they agree",
            "Unnormalized solves Lv = λv, and random walk Lv = λDv. Symmetric normalises L by D on both sides, and "
            "scales each node's row to length 1. At this Feature sigma, all three find nearly the same clusters.",
            "Cameraman",
            create_sweep("spectral", "laplacian", _LAPLACIANS, clusters=5, feature_sigma=3),
            ViewMode.COLOURS,
        ),
        LessonStep(
            "Where they differ",
            "At a higher Feature sigma, a few outlying nodes have far weaker edges than the rest. The unnormalized "
            "Laplacian spends its clusters on those, and leaves nearly everything in one. The other two divide by the "
            "degree, and still find large parts.",
            "Cameraman",
            create_sweep("spectral", "laplacian", _LAPLACIANS, clusters=5, feature_sigma=8),
            ViewMode.COLOURS,
        ),
    ),
)

_MRF = Lesson(
    "mrf",
    "Markov random fields",
    (
        LessonStep(
            "A cost for each boundary",
            "The energy is each pixel's colour cost, plus Smoothness for each pair of neighbours with different "
            "labels, less across an edge. At 0 this is k-means, with its specks. A higher Smoothness removes them, and "
            "then real detail too.",
            "Coffee",
            create_sweep("mrf", "smoothness", (0, 4, 40, 400), clusters=4, resolution=0.06),
            ViewMode.MEAN,
        ),
        LessonStep(
            "Minimising the energy",
            "Each move lets one label expand over any pixels, and a minimum cut finds the best such move. The colour "
            "(data) term rises, the smoothness term falls by more, and the total never rises. Move the slider to "
            "replay it from the k-means labels.",
            "Coffee",
            create_sweep("mrf", "smoothness", (40,), clusters=4, resolution=0.06),
            ViewMode.MEAN,
            explain_page="Energy",
            figure_plots=("plot MRF energy *",),
        ),
    ),
)

GRAPH_LESSONS = (_MERGE_RULE, _CUTS, _SPECTRAL, _MRF)
