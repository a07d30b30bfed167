import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from npuscope.model.arrays import group_median, ordinals, previous_rows
from npuscope.model.replay.graph import DependencyGraph

NODES = 12
edges = st.lists(st.tuples(st.integers(0, NODES - 1), st.integers(0, NODES - 1), st.integers(0, 100)), min_size=1)


@given(edges)
def test_times_are_the_longest_paths(drawn):
    forward = sorted((min(a, b), max(a, b), weight) for a, b, weight in [*drawn, (0, 1, 0)] if a != b)
    expected = [0] * NODES
    for source, target, weight in forward:
        expected[target] = max(expected[target], expected[source] + weight)
    sources, targets, weights = np.array(forward).T
    graph = DependencyGraph(sources, targets, np.zeros(NODES))
    assert graph.times(weights[:, None].astype(float))[:, 0].tolist() == expected


def test_a_cycle_is_cut_before_its_earliest_node():
    graph = DependencyGraph(np.array([0, 1, 2]), np.array([1, 2, 1]), np.array([0.0, 5.0, 9.0]))
    assert graph.times(np.array([[5.0], [4.0], [1.0]]))[:, 0].tolist() == [0, 5, 9]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-50, 50)), min_size=1))
def test_grouped_operations_agree_with_plain_lists(rows):
    groups, values = np.array(rows).T
    earlier = [[other for other in range(row) if groups[other] == groups[row]] for row in range(len(rows))]
    assert ordinals(groups).tolist() == [len(found) for found in earlier]
    assert previous_rows(groups).tolist() == [found[-1] if found else -1 for found in earlier]
    for group in set(groups):
        own = sorted(values[groups == group])
        assert group_median(groups, values.astype(float))[group] == own[(len(own) - 1) // 2]
