"""Labellings of any graph, a network's output, and labels to start from."""

import itertools

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_flow

import pdvision
from pdvision.cli import main
from support import neighbours, opened, refusal, saved


def energies(labels, costs, edges, weights, matrix):
    pairs = matrix[labels[..., edges[:, 0]], labels[..., edges[:, 1]]]
    return costs[labels, np.arange(costs.shape[1])].sum(-1) + pairs @ weights


def every_labelling(costs):
    return np.array([*itertools.product(range(len(costs)), repeat=costs.shape[1])])


@pytest.mark.parametrize(
    ("pairwise", "matrix", "exact"),
    [
        ("potts", 1 - np.eye(2), True),
        (None, np.array([[0.2, 1.5], [-0.1, 0.4]]), True),
        (None, np.array([[1.0, 0], [0, 2]]), False),
        ("potts", 1 - np.eye(4), False),
        ("linear", np.abs(np.subtract.outer(*[np.arange(3.0)] * 2)), False),
    ],
    ids=["cut", "submodular", "repulsive", "potts", "linear"],
)
def test_small_graphs_against_brute_force(pairwise, matrix, exact, random):
    """With loops, repeated edges, lone nodes and forbidden labels."""
    hits = 0
    for _ in range(40):
        costs, edges, weights = random.normal(size=(len(matrix), 6)), random.integers(6, size=(9, 2)), random.random(9)
        costs[0, random.integers(6)] = np.inf
        least = energies(every_labelling(costs), costs, edges, weights, matrix).min()
        result = pdvision.mrf(costs, weights, edges=edges, pairwise=pairwise or matrix)
        assert result.report.energy == pytest.approx(energies(result.labels, costs, edges, weights, matrix))
        assert result.report.lower_bound <= least + 1e-9
        hits += result.report.energy == pytest.approx(least)
        assert not exact or result.report.lower_bound == pytest.approx(least)
    assert hits >= (40 if exact else 34)


@pytest.mark.parametrize("weight", [3, 20])
def test_a_large_cut_equals_scipys_flow(weight, random):
    nodes = 3000
    first = random.integers(nodes, size=9000)
    edges = np.stack([first, (first + random.integers(1, 30, 9000)) % nodes], 1)
    costs, weights = random.integers(50, size=(2, nodes)), random.integers(weight, size=9000)
    source, sink, each = np.full(nodes, nodes), np.full(nodes, nodes + 1), np.arange(nodes)
    places = np.r_[edges[:, 0], edges[:, 1], source, each], np.r_[edges[:, 1], edges[:, 0], each, sink]
    network = coo_array((np.r_[weights, weights, *costs].astype(np.int32), places), (nodes + 2,) * 2).tocsr()
    report = pdvision.graph_cut(costs, weights, edges=edges.T).report
    assert [report.energy, report.lower_bound] == pytest.approx(
        [maximum_flow(network, nodes, nodes + 1).flow_value] * 2
    )


@pytest.mark.parametrize("labels", [5, 20])
def test_a_grid_as_edges_agrees_with_the_grid(labels, grey):
    costs = (grey[:40, :50] / 255 - np.linspace(0, 1, labels)[:, None, None]) ** 2
    edges = np.stack(neighbours((40, 50))[1:], 1)
    grid = pdvision.mrf(costs, guide=grey[:40, :50], weight=0.01).report
    listed = pdvision.mrf(costs.reshape(labels, -1), edges=edges, guide=grey[:40, :50].ravel(), weight=0.01).report
    assert listed.lower_bound <= grid.energy
    assert grid.lower_bound <= listed.energy == pytest.approx(grid.energy, 2e-3)


@pytest.mark.parametrize("options", [{}, {"pairwise": "linear"}, {"regions": [0, 0, 0, 1, 1, 1], "region_weight": 1}])
def test_a_line_is_solved_exactly(options, random):
    costs, weights = random.random((3, 6)), random.random(6) / 2
    line = pdvision.mrf(costs, weights, **options, tolerance=1e-6)
    as_grid = {name: [value] if name == "regions" else value for name, value in options.items()}
    assert line.report.energy == pytest.approx(pdvision.mrf(costs[:, None], weights[None], **as_grid).report.energy)
    assert line.labels.shape == (6,)


def test_a_submodular_uai_model_is_cut_exactly(random):
    edges, tables = np.array([*itertools.combinations(range(7), 2)]), random.uniform(0.5, 1, (21, 2, 2)) + np.eye(2) / 2
    tables[0, 0, 1] = 0
    text = f"MARKOV 7 {'2 ' * 7} 21 " + "".join(f"2 {a} {b} " for a, b in edges)
    text += "".join(f"4 {' '.join(map(str, table.ravel()))} " for table in tables)
    every = every_labelling(np.zeros((2, 7)))
    least = -np.log(tables[np.arange(21), every[:, edges[:, 0]], every[:, edges[:, 1]]].prod(1).max())
    report = pdvision.mrf(graph=text.encode()).report
    assert ([report.energy, report.lower_bound], report.iterations) == (pytest.approx([least] * 2), 1)


@pytest.mark.parametrize("listed", [False, True])
def test_the_answer_is_no_worse_than_the_initial_labels(listed, random):
    costs, matrix = random.random((6, 12, 12)), random.random((6, 6))
    given = (
        {"costs": costs.reshape(6, -1), "edges": np.stack(neighbours((12, 12))[1:], 1)} if listed else {"costs": costs}
    )
    good = pdvision.mrf(**given, pairwise=matrix, weight=3)
    hasty = [
        pdvision.mrf(**given, pairwise=matrix, weight=3, max_iterations=1, initial=at) for at in (None, good.labels)
    ]
    assert hasty[0].report.energy > good.report.energy >= hasty[1].report.energy - 1e-9
    assert refusal(pdvision.mrf, **given, initial=good.labels + 6).field == "initial"


@pytest.fixture
def softmax(random):
    """A disc, a photo of it, and a network's belief that is blurred and lies three pixels off."""
    rows, columns = np.indices((40, 50))
    truth, inside = (
        np.hypot(rows - 20, columns - 25) < 12,
        1 / (1 + np.exp((np.hypot(rows - 20, columns - 28) - 12) / 3)),
    )
    photo = np.uint8(80 + 90 * truth[..., None] + random.normal(0, 4, (40, 50, 3)))
    return np.stack([1 - inside, inside]), photo, truth


@pytest.mark.parametrize("task", [pdvision.mrf, pdvision.graph_cut])
def test_probabilities_snap_to_the_guide(task, softmax):
    chances, photo, truth = softmax
    for given in (chances, chances[None], chances[1], saved(np.uint8(255 * chances[1] + 0.5))):
        result = task(probabilities=given, guide=photo)
        assert np.array_equal(result.labels, truth)
        assert result.report.warnings == []
    alike = {"guide": photo, "weight": 1, "contrast": 0.1}
    last = task(probabilities=np.moveaxis(chances, 0, -1), label_axis=-1, **alike).report.energy
    assert last == pytest.approx(task(-np.log(chances), **alike).report.energy)


def test_the_default_clean_up_keeps_a_small_images_object(random):
    disc = np.hypot(*(np.indices((40, 40)) - 20)) < 9
    guide = 0.05 * disc + np.linspace(0, 1, 40) + random.normal(0, 0.005, disc.shape)
    labels = pdvision.mrf(probabilities=np.where(disc, 0.9, 0.1), guide=guide).labels
    assert np.mean(labels == disc) > 0.98


def test_slips_are_named(softmax):
    chances, photo, _ = softmax
    assert "as probabilities" in pdvision.mrf(chances).report.warnings[0]
    assert "label_axis" in pdvision.mrf(-np.log(chances).T, max_iterations=1).report.warnings[0]
    assert "label_axis" in refusal(pdvision.mrf, np.moveaxis(-np.log(chances), 0, -1), guide=photo).detail
    assert "logits" in refusal(pdvision.mrf, probabilities=np.log(chances)).detail


@pytest.mark.parametrize(
    ("fields", "code", "field"),
    [
        ({"edges": [[1, 3]]}, "out_of_range", "edges"),
        ({"edges": [[0.5, 1]]}, "out_of_range", "edges"),
        ({"edges": [[0, 1, 2]]}, "invalid_shape", "edges"),
        ({"edge_weights": [1, 2]}, "shape_mismatch", "edge_weights"),
        ({"edge_weights": [-1]}, "negative_weight", "edge_weights"),
        ({"costs": np.ones((2, 3, 3))}, "invalid_shape", "costs"),
        ({"probabilities": np.ones((2, 3))}, "conflicting_options", "costs"),
        ({"regions": [0, 0, 1], "region_weight": 1e31}, "out_of_range", "region_weight"),
        ({"pairwise": "linear", "method": "network"}, "not_trained", "pairwise"),
    ],
)
def test_refusals(fields, code, field):
    error = refusal(pdvision.mrf, **{"costs": np.ones((2, 3)), "edges": [[0, 1]]} | fields)
    assert (error.code, error.field) == (code, field)


def test_no_edges_at_all():
    assert pdvision.mrf(1 - np.eye(3), edges=np.empty((0, 2), int)).labels.tolist() == [0, 1, 2]


def test_over_http_and_the_command_line(client, tmp_path, monkeypatch, softmax):
    costs = [[0, 0.6, 3], [3, 0.4, 0]]
    answer = client.post("/v1/graph-cut", json={"costs": costs, "edges": [[1, 0]], "edge_weights": [2]})
    assert answer.json()["outputs"]["labels"] == [0, 0, 1]
    monkeypatch.chdir(tmp_path)
    files = {
        "c.npy": saved(costs, "NPY"),
        "e.csv": b"from,to\n0,1\n",
        "p.npy": saved(softmax[0], "NPY"),
        "g.png": saved(softmax[1]),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert main(["mrf", "c.npy", "--edges", "e.csv", "-o", "out.npy"]) == 0
    assert np.load("out.npy").tolist() == [0, 0, 1]
    assert main(["mrf", "--probabilities", "p.npy", "--guide", "g.png", "-o", "out.png"]) == 0
    assert np.array_equal(opened((tmp_path / "out.png").read_bytes()), softmax[2])


def test_a_networks_output_in_any_of_its_shapes():
    chance = np.pad(np.full((10, 12), 0.9), ((4, 6), (5, 7)), constant_values=0.1)
    both, truth = np.stack([1 - chance, chance]), chance > 0.5
    shapes = [(chance, 0), (chance[None], 0), (chance[None, None], 0), (chance[..., None], 0), (np.uint8(truth), 0)]
    shapes += [(chance[None, ..., None], -1), (both[None], 1), *((np.moveaxis(both, 0, 2)[None], at) for at in (2, 3))]
    shapes += [(chance[None, ..., None], 0), (np.moveaxis(both, 0, 2), 0)]
    shapes += [
        (saved(np.uint8(255 * np.dstack([*both, 0 * chance]))), 0),
        (saved(np.uint8([255] * 3 * chance[..., None])), 0),
    ]
    for probabilities, axis in shapes:
        result = pdvision.mrf(probabilities=probabilities, label_axis=axis, weight=0.5)
        assert (result.labels.tolist(), result.report.warnings) == (truth.tolist(), [])
    assert pdvision.graph_cut(probabilities=[0.9, 0.4, 0.9], edges=[[0, 1], [1, 2]]).labels.tolist() == [1, 1, 1]
    line = np.random.default_rng(0).dirichlet(np.ones(20), 30).T
    assert pdvision.mrf(probabilities=np.uint8(255 * line), weight=0).labels.shape == (30,)
    faint, bright = (pdvision.mrf(probabilities=both, guide=gain * chance).report.energy for gain in (1e-3, 255))
    assert faint == pytest.approx(bright, 1e-4)


@pytest.mark.parametrize(("task", "labels"), [("graph_cut", 2), ("mrf", 3)])
def test_without_edges_each_node_takes_its_cheapest_label(task, labels, random):
    costs = random.random((labels, 5))
    for fields in ({"edges": []}, {"edges": np.empty((0, 2), int), "edge_weights": []}):
        assert getattr(pdvision, task)(costs, **fields).labels.tolist() == costs.argmin(0).tolist()
