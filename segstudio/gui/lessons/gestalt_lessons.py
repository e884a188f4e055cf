"""A lesson for each Gestalt factor, which shows that factor alone beside another."""

from segstudio.engine.rendering.overlay import ViewMode
from segstudio.gui.lessons.lesson import Lesson, LessonStep, create_sweep
from segstudio.io.images.sample_images import FACTOR_SAMPLE_TITLES


def _create_factor_lesson(factor: str, other_factor: str, region_count: int, *texts: str) -> Lesson:
    """Return a lesson with a step for each of `texts`: one for each frame of the stimulus, and then its grouping."""
    title = factor.replace("_", " ").capitalize()
    sample = FACTOR_SAMPLE_TITLES[factor]
    panes = create_sweep("grouping", "factor", (factor, other_factor), regions=region_count)
    frame_steps = (
        LessonStep("What do you see?", text, sample, panes[:1], ViewMode.ORIGINAL, plane=plane)
        for plane, text in enumerate(texts[:-1])
    )
    grouping_step = LessonStep("This factor beside another", texts[-1], sample, panes, ViewMode.COLOURS, opacity=1)
    return Lesson(factor, title, (*frame_steps, grouping_step))


GESTALT_LESSONS = (
    _create_factor_lesson(
        "proximity",
        "similarity",
        3,
        "Things that are near each other form a group. These dots are all alike and none touches another, yet you see "
        "two clusters.",
        "Pane 1 groups by proximity alone, and finds the two clusters. Pane 2 groups by similarity alone, which cannot "
        "tell identical dots apart.",
    ),
    _create_factor_lesson(
        "similarity",
        "proximity",
        4,
        "Things that look alike form a group. These dots are evenly spaced, yet their colours make you see lines.",
        "Pane 1 groups by similarity alone, and finds one group for each colour. Pane 2 groups by proximity alone, "
        "which has nothing to go on in an even lattice.",
    ),
    _create_factor_lesson(
        "common_fate",
        "proximity",
        3,
        "Things that move together form a group. In one frame, these dots show no groups. Watch them as you press "
        "Next.",
        "This is the next frame: half of the dots have moved one way, and the rest another. Press Back and Next in "
        "turn, and two groups appear.",
        "Pane 1 groups by common fate alone, from the optical flow to the next frame, and finds the two sets of dots. "
        "Pane 2 groups by proximity alone, which fails because the sets are mixed.",
    ),
    _create_factor_lesson(
        "symmetry",
        "parallelism",
        4,
        "Curves that mirror each other form a figure. The gaps between these six curves are about equal, yet you see "
        "three shapes like vases.",
        "Pane 1 groups by symmetry alone, and pairs each curve with its mirror image. Pane 2 groups by parallelism "
        "alone, and misses those pairs.",
    ),
    _create_factor_lesson(
        "parallelism",
        "symmetry",
        4,
        "Curves that run parallel form a figure. The gaps between these six curves are about equal, yet you see three "
        "ribbons.",
        "Pane 1 groups by parallelism alone, and pairs each curve with its shifted copy. Pane 2 groups by symmetry "
        "alone, and misses those pairs.",
    ),
    _create_factor_lesson(
        "closure",
        "proximity",
        4,
        "Pieces that nearly enclose an area form a figure. You see three boxes, although the brackets that stand back "
        "to back are nearer to each other.",
        "Pane 1 groups by closure alone, and pairs the brackets that face each other. Pane 2 groups by proximity "
        "alone, and joins those that stand back to back.",
    ),
    _create_factor_lesson(
        "common_region",
        "proximity",
        4,
        "Things inside one outline form a group. These dots are alike and evenly spaced, yet you see three groups.",
        "Pane 1 groups by common region alone, and joins each outline with the dots inside it. Pane 2 groups by "
        "proximity alone, and joins across the outlines.",
    ),
    _create_factor_lesson(
        "continuity",
        "similarity",
        5,
        "Pieces whose outlines continue each other form one object. Six blue pieces are visible, yet you see three "
        "bars behind a grey one.",
        "Pane 1 groups by continuity alone, and joins the two halves of each bar. Pane 2 groups by similarity alone, "
        "which cannot tell which halves belong together.",
    ),
)
