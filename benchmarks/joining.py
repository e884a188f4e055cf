"""How often Annotate offers to join the parts of an occluded object, and how often it offers two separate objects."""

from benchmarks import joining_cases
from segstudio.core.annotation import Annotation
from segstudio.core.records import ObjectRecord
from segstudio.engine.masks.region_selection import RegionImage
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext
from segstudio.services.project.occluded_parts import find_join_partner, list_join_candidates


def print_offer_counts(title, cases):
    """Print how many subjects of `cases` are offered their other part, and how many a separate object."""
    subject_count = correct_count = wrong_count = 0
    for case in cases:
        annotation = Annotation(tuple(ObjectRecord(index, 1, 1, mask) for index, mask in enumerate(case.masks)))
        source, context = RegionImage.from_image(case.image), RunContext(cache=WorkCache(2**28))
        for record in annotation.objects[: case.subject_count]:
            subject_count += 1
            candidates = list_join_candidates(annotation, record, case.image.shape)
            if partner := find_join_partner(source, record, candidates, context):
                is_correct = case.is_occluded and {record.id, partner.id} == {0, 1}
                correct_count += is_correct
                wrong_count += not is_correct
    print(f"{title}: {correct_count} correct and {wrong_count} wrong offers for {subject_count} objects", flush=True)


def run_benchmark():
    """Score only cases that `training/joining.py` does not use: the odd COCO images, DAVIS and the `val` nuclei."""
    print_offer_counts("DAVIS behind a painted pole", joining_cases.iterate_pole_cases())
    print_offer_counts("DAVIS bmx-trees in two parts", joining_cases.iterate_tree_cases())
    print_offer_counts("COCO in two parts", joining_cases.iterate_split_cases(1))
    print_offer_counts("COCO behind a pasted occluder", joining_cases.iterate_pasted_cases(1, 1))
    print_offer_counts("Separate COCO objects", joining_cases.iterate_neighbour_cases(1))
    print_offer_counts("Separate nuclei", joining_cases.iterate_nuclei_cases("val", slice(1, None, 3)))
