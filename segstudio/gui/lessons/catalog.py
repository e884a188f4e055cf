"""The lessons, in the order of the menu."""

from segstudio.gui.lessons.clustering_lessons import CLUSTERING_LESSONS
from segstudio.gui.lessons.gestalt_lessons import GESTALT_LESSONS
from segstudio.gui.lessons.graph_lessons import GRAPH_LESSONS
from segstudio.gui.lessons.introductory_lessons import INTRODUCTORY_LESSONS

METHOD_LESSONS = (*CLUSTERING_LESSONS, *GRAPH_LESSONS)
LESSONS = {lesson.name: lesson for lesson in (*INTRODUCTORY_LESSONS, *GESTALT_LESSONS, *METHOD_LESSONS)}
