import numpy as np

from segstudio.core.mask import EMPTY_MASK
from segstudio.core.mask_batch import MaskBatch
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.rendering.mask_stack import MaskStack


def append_column(stack, x):
    count = len(stack) + 1
    batch = MaskBatch.from_masks([create_box_mask((x, 0, x + 1, 1))])
    return stack.select_masks(np.arange(count), np.arange(1, count + 1), batch)


def draw_first_row(stack):
    labels = np.zeros((1, 6), np.int32)
    stack.draw_labels(np.zeros(1, np.int32), np.arange(6, dtype=np.int32), labels)
    return labels[0].tolist()


def test_stacks_appended_to_the_same_stack_are_independent():
    parent = append_column(MaskStack([create_box_mask((0, 0, 1, 100)), EMPTY_MASK], np.array([1, 2])), 1)
    sibling = parent.select_masks(np.arange(3))
    stacks = [append_column(parent, 2), append_column(parent, 3), append_column(sibling, 4)]
    assert draw_first_row(parent) == [1, 3, 0, 0, 0, 0]
    assert [draw_first_row(stack).index(4) for stack in stacks] == [2, 3, 4]
