"""The choice of the object that Annotate offers for joining, in a photograph."""

import numpy as np
import pytest

import segstudio
from segstudio.core.annotation import Annotation
from segstudio.core.geometry import Geometry, GeometryKind
from segstudio.core.mask import Mask
from segstudio.core.records import ObjectRecord
from segstudio.engine.masks.region_selection import RegionImage
from segstudio.engine.runtime.context import RunContext
from segstudio.services.project.occluded_parts import find_join_partner, list_join_candidates
from tests.sample_images import load_sample_pixels

Y, X = np.indices((200, 300))
TRUNK = np.abs(X - 150 - 4 * np.sin(Y / 20)) < 10
BODY = (np.hypot((X - 150) / 70, (Y - 90) / 40) < 1) & ~TRUNK
PARTS = [BODY & (X < 150), BODY & (X > 150)]
DISCS = [np.hypot(X - x, Y - 165) < 20 for x in (118, 186)]


def create_records(arrays):
    return [ObjectRecord(index, 1, 1, Mask.from_array(array)) for index, array in enumerate(arrays)]


def find_partner_ids(arrays, occluder):
    """Return the id offered for each of `arrays`, or None, when they and a textured `occluder` cover a photograph."""
    pixels = load_sample_pixels("Coffee", 2).copy()
    pixels[np.any(arrays, axis=0)] = (40, 90, 200)
    pixels[occluder] = np.random.default_rng(0).integers((30, 110, 30), (90, 200, 90), (occluder.sum(), 3))
    annotation, source = Annotation(tuple(create_records(arrays))), RegionImage.from_image(segstudio.Image(pixels))
    partners = (
        find_join_partner(source, record, list_join_candidates(annotation, record, X.shape), RunContext())
        for record in annotation.objects
    )
    return [partner and partner.id for partner in partners]


def test_find_join_partner_pairs_only_the_parts_behind_a_textured_occluder():
    assert find_partner_ids([*PARTS, *DISCS], TRUNK) == [1, 0, None, None]


def test_find_join_partner_requires_an_occluder():
    assert find_partner_ids(PARTS, np.zeros_like(TRUNK)) == [None, None]


@pytest.mark.parametrize("arrays", [[X < 150, X >= 150], [(X == 5) & (Y == 5), Y == 199], [Y == 0, Y == 9]])
def test_find_join_partner_rejects_touching_and_degenerate_masks(arrays):
    assert find_partner_ids(arrays, np.zeros_like(TRUNK)) == [None, None]


def test_list_join_candidates_excludes_boxes():
    first, second, third = create_records([*PARTS, DISCS[0]])
    box = third._replace(geometry=Geometry(GeometryKind.BOX, (((98, 145), (138, 185)),)))
    annotation = Annotation((first, second, box))
    assert list_join_candidates(annotation, first, X.shape) == [second]
    assert list_join_candidates(annotation, box, X.shape) == []
