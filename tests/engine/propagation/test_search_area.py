from hypothesis import given
from hypothesis import strategies as st

from segstudio.engine.propagation.search_area import SearchArea, TokenWindow, group_into_crops
from segstudio.engine.sam.architectures import GRID_SIZE


@st.composite
def create_scenes(draw):
    height, width = draw(st.integers(1, 5000)), draw(st.integers(1, 5000))
    boxes = []
    for _ in range(draw(st.integers(1, 6))):
        left, top = draw(st.integers(0, width - 1)), draw(st.integers(0, height - 1))
        boxes.append((left, top, draw(st.integers(left + 1, width)), draw(st.integers(top + 1, height))))
    return (height, width), boxes


@given(create_scenes())
def test_each_object_lies_in_the_token_window_of_exactly_one_crop(scene):
    shape, boxes = scene
    areas = {key: SearchArea.from_object_box(box, shape) for key, box in enumerate(boxes)}
    crops = group_into_crops(areas, shape)
    assert sorted(key for keys in crops.values() for key in keys) == list(areas)
    for crop, keys in crops.items():
        assert 0 <= crop.left < crop.right <= shape[1]
        assert 0 <= crop.top < crop.bottom <= shape[0]
        for key in keys:
            positions = TokenWindow.from_box(crop, areas[key].box).positions.astype(float)
            assert (positions[0] * crop.size / GRID_SIZE + crop[:2] <= boxes[key][:2]).all()
            assert ((positions[-1] + 1) * crop.size / GRID_SIZE + crop[:2] >= boxes[key][2:]).all()


def test_near_objects_share_a_crop_and_distant_small_ones_do_not():
    boxes = (100, 100, 130, 130), (300, 200, 330, 230), (3000, 100, 3030, 130)
    areas = {key: SearchArea.from_object_box(box, (4000, 4000)) for key, box in enumerate(boxes)}
    assert list(group_into_crops(areas, (4000, 4000)).values()) == [[0, 1], [2]]
