"""The lessons on features, and on the methods that cluster them."""

from segstudio.engine.rendering.overlay import ViewMode
from segstudio.gui.lessons.lesson import Lesson, LessonStep, PlaygroundPreset, create_sweep

_FEATURES = Lesson(
    "features",
    "Features and distances",
    (
        LessonStep(
            "The features decide",
            "k-means finds four clusters in each pane, from different features. Intensity puts the orange suit with "
            "grey things that are as bright, and colour (Lab) gives it a cluster of its own. Texture, whose features "
            "are shown below, ignores colour and separates smooth areas from edges.",
            "Astronaut",
            create_sweep("kmeans", "features", ("intensity", "lab", "texture"), clusters=4),
            ViewMode.COLOURS,
            active_index=2,
            explain_page="Features",
            figure_plots=("thumbnail * [0-2]",),
        ),
        LessonStep(
            "Feature space",
            "Each dot below is a pixel, placed by two of its features and coloured by its cluster. The method sees "
            "only the features, and not where the pixels lie. Point at the image to find a pixel among the dots.",
            "Coffee",
            [{"method": "kmeans", "clusters": 4}],
            ViewMode.COLOURS,
            explain_page="Feature space",
        ),
        LessonStep(
            "Euclidean and cosine distance",
            "The Euclidean distance in RGB grows with brightness, so it separates the saucer's shadow from its lit "
            "part. The cosine distance compares only the direction of the colour vector, which shading hardly changes, "
            "and keeps both in one cluster.",
            "Coffee",
            create_sweep("kmeans", "distance", ("euclidean", "cosine"), clusters=3, features="rgb"),
            ViewMode.COLOURS,
        ),
        LessonStep(
            "Position as a feature",
            "Spatial weight adds x and y to the features. At 0 a cluster is scattered over the image, and at 10 "
            "position outweighs colour: the clusters become compact cells that cut through objects.",
            "Astronaut",
            create_sweep("kmeans", "spatial_weight", (0, 2, 10), clusters=6),
            ViewMode.COLOURS,
            active_index=1,
        ),
    ),
)

_LINKAGES = Lesson(
    "linkages",
    "Linkages",
    (
        LessonStep(
            "Single linkage chains",
            "Single linkage merges two regions if any one edge between them is short. One region therefore absorbs "
            "nearly the whole image, and the others are tiny. The dendrogram shows it as one large disc at the cut.",
            "Astronaut",
            create_sweep("agglomerative", "linkage", ("single", "complete"), regions=12),
            ViewMode.COLOURS,
            explain_page="Dendrogram",
            figure_plots=("plot Dendrogram *",),
            playground=PlaygroundPreset("chains", "agglomerative"),
        ),
        LessonStep(
            "Complete linkage",
            "Complete linkage merges two regions only if every edge between them is short, so it keeps several large "
            "regions. Drag the cut in the dendrogram to see the order of the merges.",
            "Astronaut",
            create_sweep("agglomerative", "linkage", ("single", "complete"), regions=12),
            ViewMode.COLOURS,
            active_index=1,
            explain_page="Dendrogram",
            figure_plots=("plot Dendrogram *",),
            playground=PlaygroundPreset("outliers", "agglomerative"),
        ),
        LessonStep(
            "Average, centroid and Ward",
            "Average linkage takes the mean of the edges, and centroid the distance between the regions' means. Ward's "
            "cost, the rise in squared error, also grows with the regions' sizes, so its regions are the most even in "
            "size.",
            "Astronaut",
            create_sweep("agglomerative", "linkage", ("average", "centroid", "ward"), regions=12),
            ViewMode.COLOURS,
            active_index=2,
        ),
    ),
)

_KMEANS = Lesson(
    "kmeans",
    "k-means",
    (
        LessonStep(
            "Assign, then update",
            "k-means assigns each pixel to the nearest centre, moves each centre to the mean of its pixels, and "
            "repeats. Move the slider below: the pane and the centres follow the iterations.",
            "Coffee",
            [{"method": "kmeans", "clusters": 5}],
            ViewMode.MEAN,
            explain_page="Iterations",
            playground=PlaygroundPreset("blobs", "kmeans"),
        ),
        LessonStep(
            "Choosing k",
            "Each pixel has the mean colour of its cluster. More clusters reproduce the photograph better, so the "
            "error alone cannot choose k. A cluster is no object: each title also counts the connected pieces.",
            "Coffee",
            create_sweep("kmeans", "clusters", (2, 4, 8, 16)),
            ViewMode.MEAN,
        ),
        LessonStep(
            "Local minima",
            "k-means stops at a local minimum that depends on its random start. These panes differ only in the seed, "
            "and the table shows that their clusters differ. On points, it also fails on rings, because its clusters "
            "are convex.",
            "Astronaut",
            create_sweep("kmeans", "seed", (0, 1, 2, 3), clusters=12),
            ViewMode.COLOURS,
            results_tab="Agreement",
            playground=PlaygroundPreset("rings", "kmeans"),
        ),
    ),
)

_MEAN_SHIFT = Lesson(
    "meanshift",
    "Mean shift and its kernels",
    (
        LessonStep(
            "A pixel climbs to its mode",
            "The two circles are the kernel's window, in colour and in the image. Each step goes to the mean of the "
            "pixels inside both, so the path leaves the edge for the denser side. Move the Step slider, or click "
            "another pixel.",
            "Coffee",
            [{"method": "meanshift", "spatial_radius": 16, "range_radius": 19, "min_size": 40}],
            ViewMode.MEAN,
            explain_page="Climb",
            selected_point=(372, 252),
        ),
        LessonStep(
            "The density and its modes",
            "With a spatial radius of 0, mean shift clusters colour alone. The plot is the kernel density of the "
            "colours, and each line is a pixel that climbs it. Pixels that end at one mode form one cluster.",
            "Coffee",
            [{"method": "meanshift", "spatial_radius": 0, "range_radius": 7, "kernel": "gaussian", "min_size": 0}],
            ViewMode.MEAN,
            explain_page="Density",
            figure_plots=("plot Kernel density and trajectories *",),
            playground=PlaygroundPreset("unequal_blobs", "meanshift"),
        ),
        LessonStep(
            "The bandwidth",
            "Mean shift takes no number of regions: neighbours that reach the same mode form one. A wider colour "
            "radius smooths the density, which leaves fewer modes and fewer regions.",
            "Coffee",
            create_sweep("meanshift", "range_radius", (4, 8, 14, 25), spatial_radius=8, min_size=40),
            ViewMode.MEAN,
        ),
        LessonStep(
            "Kernels",
            "The flat kernel weighs every pixel within the radius equally, and Epanechnikov's weight falls to zero at "
            "the radius. The Gaussian reaches three times as far, so at the same radius it smooths most, and leaves "
            "the fewest regions.",
            "Coffee",
            create_sweep(
                "meanshift",
                "kernel",
                ("flat", "epanechnikov", "gaussian"),
                spatial_radius=8,
                range_radius=8,
                min_size=40,
                resolution=0.06,
            ),
            ViewMode.MEAN,
        ),
    ),
)

CLUSTERING_LESSONS = (_FEATURES, _LINKAGES, _KMEANS, _MEAN_SHIFT)
