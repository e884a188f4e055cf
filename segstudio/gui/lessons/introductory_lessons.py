"""The lessons on what a segmentation is: its level of detail, and disagreement between references."""

from segstudio.engine.rendering.overlay import ViewMode
from segstudio.gui.lessons.lesson import Lesson, LessonStep, create_sweep

_LEVELS = Lesson(
    "levels",
    "Over- and undersegmentation",
    (
        LessonStep(
            "Three levels",
            "One method cuts the photograph at three levels of detail. Pane 1 is oversegmented: each object is in many "
            "pieces. Pane 3 is undersegmented: one region holds several objects. Drag Regions to recut pane 2.",
            "Coffee",
            create_sweep("gestalt", "regions", (300, 10, 3)),
            ViewMode.COLOURS,
            active_index=1,
        ),
        LessonStep(
            "Two kinds of error",
            "Against ground truth, blue marks pixels that are split from their object, and orange those that are "
            "merged with another. Too many regions split, and too few merge. A later step can join pieces, but cannot "
            "recover a boundary that is missing.",
            "Ambiguous scene",
            create_sweep("agglomerative", "regions", (60, 2), linkage="ward"),
            ViewMode.ERRORS,
            results_tab="Scores",
        ),
        LessonStep(
            "Multiple segmentations",
            "No single result gets every object right, so a recognition system can take its candidate regions from "
            "several. The region at the top of the cup's rim is selected in each pane: compare the outlines, then "
            "click other objects.",
            "Coffee",
            [{"method": name} for name in ("gestalt", "felzenszwalb", "meanshift", "agglomerative")],
            selected_point=(290, 25),
        ),
        LessonStep(
            "Where they agree",
            "A boundary is green where all four results have it, and red where only this one does. Strong edges recur "
            "from method to method, while cuts through even areas seldom do.",
            "Coffee",
            [{"method": name} for name in ("gestalt", "felzenszwalb", "meanshift", "agglomerative")],
            ViewMode.CONSENSUS,
        ),
    ),
)

_REFERENCES = Lesson(
    "references",
    "People disagree",
    (
        LessonStep(
            "Several right answers",
            "People who segment one picture draw different regions, because they attend to different things: here "
            "whole objects, coarse areas and materials. These three references only imitate that. They are generated, "
            "and no person drew them.",
            "Ambiguous scene",
            "references",
            ViewMode.COLOURS,
        ),
        LessonStep(
            "Their agreement",
            "A boundary is green where every reference has it, and red where only one does. The table scores each pair "
            "of references. All are valid, yet no pair scores 1, so no method can match them all.",
            "Ambiguous scene",
            "references",
            ViewMode.CONSENSUS,
            results_tab="Agreement",
        ),
        LessonStep(
            "Scoring against all of them",
            "A result is scored against every reference. Their boundaries are green, under its thin yellow ones. To "
            "see real people's references, open a photograph of the Berkeley data set (BSDS500), load its .mat file "
            "with File > Load ground truth, and choose Segment > Ground truth side by side.",
            "Ambiguous scene",
            [{"method": "gestalt"}],
            ViewMode.TRUTH,
            results_tab="Scores",
        ),
    ),
)

INTRODUCTORY_LESSONS = (_LEVELS, _REFERENCES)
