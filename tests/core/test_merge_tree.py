import numpy as np
import pytest
from scipy.cluster.hierarchy import DisjointSet

from segstudio.core.merge_tree import MergeTree

LEAF_COUNT = 4200


@pytest.mark.parametrize("region_count", [1, 2, 70, 4095, 4096, 4097, LEAF_COUNT, LEAF_COUNT + 1])
def test_cut_equals_applying_the_merges_one_by_one(region_count):
    rng = np.random.default_rng(0)
    order = rng.permutation(LEAF_COUNT)
    # Each leaf is absorbed by one that is absorbed later, and usually soon, which makes long chains.
    survivors = np.minimum(np.arange(LEAF_COUNT - 1) + rng.geometric(0.2, LEAF_COUNT - 1), LEAF_COUNT - 1)
    pairs = np.column_stack([order[survivors], order[:-1]]).astype(np.int32)
    applied_pairs = pairs[: max(LEAF_COUNT - region_count, 0)]
    regions = DisjointSet(range(LEAF_COUNT))
    for pair in applied_pairs.tolist():
        regions.merge(*pair)
    expected = np.empty(LEAF_COUNT, int)
    for leaves in regions.subsets():
        [expected[list(leaves)]] = leaves - set(applied_pairs[:, 1].tolist())
    tree = MergeTree(pairs, np.arange(LEAF_COUNT - 1.0))
    assert np.array_equal(tree.find_representatives(region_count), expected)
