import numpy as np
import pytest
from cases import drawn, layer, waves
from naive import dense
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from millpond import NVAR, Deep, LeakRates, Reservoir, ReservoirTransformer, Wide
from millpond.drawing.radius import spectral_radius
from millpond.drawing.topologies import TOPOLOGIES


def recurrent(units, seed=0, **options):
    return dense(drawn(layer(units, **options), random_state=seed)[0].recurrent)


def radius(matrix):
    return np.abs(np.linalg.eigvals(matrix)).max()


@pytest.mark.parametrize("topology", sorted(TOPOLOGIES.keys() - {"delay_line"}))
@pytest.mark.parametrize("units", [1, 2, 3, 7, 101, 300])
def test_the_spectral_radius_matches_a_dense_solve(topology, units):
    assert radius(recurrent(units, topology=topology)) == pytest.approx(0.7, abs=1e-6)


@pytest.mark.parametrize("topology", ["shifted", "random", "small_world", "scale_free", "dense"])
def test_tiny_and_very_sparse_reservoirs_of_signs_are_scaled(topology):
    for units, connections, seed in np.ndindex(5, 2, 4):
        matrix = recurrent(units + 1, seed, topology=topology, connections=connections + 1, distribution="sign")
        assert radius(matrix) == pytest.approx(0.7, abs=1e-3)  # Repeated eigenvalues blur the dense solve.


@pytest.mark.parametrize("connections", [1, 2, 3])
def test_very_sparse_default_reservoirs_have_their_radius_and_build_at_any_size(connections):
    for seed in range(4):
        assert radius(recurrent(128, seed, connections=connections)) == pytest.approx(0.7, abs=1e-6)
    assert drawn(layer(7000, connections=connections))[0].recurrent.nnz == 7000 * connections


def test_the_radius_of_matrices_that_defeat_power_iteration():
    rng = np.random.default_rng(0)
    rotation, chain = np.linalg.qr(rng.normal(size=(150, 150)))[0], np.triu(rng.normal(size=(150, 150)))
    two_sided = np.kron([[0, 1], [1, 0]], rng.normal(size=(80, 80)))
    for matrix in (rotation, chain, two_sided, np.ones((150, 150)), 1e-100 * rotation):
        assert spectral_radius(matrix) == pytest.approx(radius(matrix), rel=1e-7, abs=0)


def test_a_matrix_without_a_cycle_says_why_it_cannot_be_scaled():
    with pytest.raises(ValueError, match="no cycle"):
        recurrent(5, weights=np.eye(5, k=1))


def test_own_arrays_are_scaled_only_when_asked():
    weights, drive = np.diag([2.0, -4.0]), np.array([[1.0, 2.0], [3.0, 4.0]])
    arrays = {"weights": weights, "input_weights": drive, "bias": [1.0, 2.0]}
    (block,) = drawn(Reservoir(**arrays, spectral_radius=1, input_scaling=[1, 10], bias_scaling=3))
    assert_allclose(dense(block.recurrent), weights / 4)
    assert_allclose(block.drive, drive * [1, 10])
    assert_allclose(block.bias, [3, 6])


def test_named_topologies_have_their_shape():
    assert_allclose(np.abs(recurrent(9, topology="ring")), 0.7 * np.roll(np.eye(9), 1, axis=0))
    assert_allclose(np.abs(recurrent(9, topology="delay_line")), 0.7 * np.eye(9, k=-1))
    assert_allclose(np.linalg.svd(recurrent(9, topology="orthogonal"))[1], 0.7)
    assert recurrent(9, topology="dense").all()
    assert np.count_nonzero(recurrent(100, topology="ring_with_jumps")) == 100 + 2 * 10
    rows, columns = recurrent(200, topology="small_world").nonzero()
    assert np.mean(np.abs((rows - columns + 100) % 200 - 100) <= 5) == pytest.approx(0.9, abs=0.04)
    links = np.count_nonzero(recurrent(300, topology="scale_free"), axis=1)
    assert links.max() > 5 * np.median(links)


@pytest.mark.parametrize("topology", ["shifted", "random"])
def test_connections_and_density_count_the_weights_of_each_unit(topology):
    for options, count in [({}, 10), ({"connections": 3}, 3), ({"density": 0.1}, 5), ({"density": 1e-9}, 1)]:
        assert (np.count_nonzero(recurrent(50, topology=topology, **options), axis=1) == count).all()


def test_shifts_neither_split_the_graph_nor_make_it_periodic():
    for seed in range(200):
        links = TOPOLOGIES["shifted"](12, 5, np.random.default_rng(seed))
        assert connected_components(links, connection="strong")[0] == 1
        assert np.linalg.matrix_power(dense(links), 12).all()


def test_a_graphs_edges_point_the_way_that_signals_flow():
    graph = pytest.importorskip("networkx").cycle_graph(6, create_using=pytest.importorskip("networkx").DiGraph)
    expected = np.roll(np.eye(6), 1, axis=0)
    for topology in (graph, expected, sparse.csr_array(expected), lambda units, rng: graph):
        matrix = recurrent(6, topology=topology)
        assert_array_equal(matrix != 0, expected != 0)
        assert radius(matrix) == pytest.approx(0.7)


@pytest.mark.parametrize(("distribution", "kurtosis"), [("uniform", 1.8), ("normal", 3), ("sign", 1)])
def test_weights_follow_their_distribution(distribution, kurtosis):
    (block,) = drawn(layer(90, topology="dense", distribution=distribution), channels=90)
    for weights in (block.recurrent, block.drive):
        assert np.mean(weights**4) / np.mean(weights**2) ** 2 == pytest.approx(kurtosis, rel=0.08)


def test_sparse_input_matrices_give_each_unit_one_source():
    (block,) = drawn(layer(30, input_weights="sparse"))
    assert (np.count_nonzero(np.column_stack([dense(block.drive), block.bias]), axis=1) == 1).all()
    (block,) = drawn(layer(30, input_weights="sparse_dense_bias"))
    assert (np.count_nonzero(dense(block.drive), axis=1) == 1).all()
    assert block.bias.all()


@pytest.mark.parametrize("kind", ["sparse", "sparse_dense_bias"])
def test_fewer_units_than_inputs_read_a_random_share_of_them(kind):
    (block,) = drawn(layer(30, input_weights=kind), channels=90)
    assert dense(block.drive)[:, 45:].any()
    assert block.bias.any()


def test_pca_leaves_the_minor_direction_unread():
    X = waves(500, 1) * [1, 1] + np.random.default_rng(0).normal(size=(500, 1)) * [1e-3, -1e-3]
    drive = ReservoirTransformer(layer(pca=1)).fit(X).network_.blocks[0].drive
    assert_allclose(drive @ [1, -1], 0, atol=1e-12)
    assert np.abs(drive).max() > 0.1


def test_leak_rates_follow_their_kind():
    def leaks(kind):
        return drawn(layer(3000, spectral_radius=0, leak_rate=LeakRates(kind, 0.01, 0.81)))[0].leak

    assert_allclose(np.quantile(leaks("uniform"), [0, 0.5, 1]), [0.01, 0.41, 0.81], rtol=0.1)
    assert_allclose(np.quantile(leaks("log_uniform"), [0, 0.5, 1]), [0.01, 0.09, 0.81], rtol=0.1)
    assert_allclose(leaks("layered"), np.repeat([0.81, 0.41, 0.01], 1000))
    assert_allclose(leaks("constant"), 0.81)


def test_activations_take_equal_shares():
    assert drawn(layer(6, activation=["sin", "relu", "tanh"]))[0].activation.tolist() == [4, 4, 1, 1, 2, 2]


def test_each_array_and_layer_has_its_own_random_stream():
    (plain,), (changed,) = drawn(layer()), drawn(layer(input_scaling=4.0, leak_rate="uniform"))
    assert_array_equal(dense(plain.recurrent), dense(changed.recurrent))
    assert_array_equal(plain.bias, changed.bias)
    for group in (Deep, Wide):
        first, second = drawn(group([layer(), layer()]))
        assert (first.bias != second.bias).all()


def test_nvar_shows_its_delays_and_their_distinct_monomials():
    features = ReservoirTransformer(NVAR(2, 3), normalize=None).fit_transform(np.array([2.0, 3.0]))
    assert sorted(features[-1]) == [2, 3, 4, 6, 8, 9, 12, 18, 27]
