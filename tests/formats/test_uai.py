import itertools
import json

import numpy as np
import pytest

import pdvision
from pdvision.cli import main
from support import opened, refusal

MODEL = "MARKOV\n3\n2 3 2\n3\n1 0\n2 1 0\n2 1 2\n\n2\n0.2 0.8\n\n6\n1 0\n0.5 0.1\n0.2 0.9\n\n6\n1 1 1 1 0.1 0.7\n"
BEST, ENERGY = [1, 2, 1], -np.log(0.8 * 0.9 * 0.7)


@pytest.mark.parametrize("seed", range(20))
def test_brute_force_agrees_with_unequal_label_counts(seed):
    random = np.random.default_rng(seed)
    counts = random.integers(1, 5, 5)
    scopes = [random.choice(5, arity, replace=False) for arity in (0, 1, 1, 1, 2, 2, 3, 4)]
    tables = [random.random(counts[scope]) ** 3 for scope in scopes]
    words = ["MARKOV", 5, *counts, len(scopes), *(word for scope in scopes for word in (len(scope), *scope))]
    words += [word for table in tables for word in (table.size, *table.flat)]

    def energy(labels):
        return -sum(np.log(table[tuple(np.array(labels)[scope])]) for scope, table in zip(scopes, tables, strict=True))

    optimum = min(map(energy, itertools.product(*map(range, counts))))
    result = pdvision.mrf(graph=" ".join(map(str, words)).encode(), tolerance=1e-8)
    assert result.report.energy == pytest.approx(energy(result.labels))
    assert result.report.lower_bound <= optimum + 1e-9
    assert not result.report.converged or result.report.energy == pytest.approx(optimum)


@pytest.mark.parametrize(
    "text",
    [
        MODEL,
        "\ufeff" + MODEL.replace("\n", "\r\n"),
        MODEL.replace(" ", "\t").replace("MARKOV", "bayes").rstrip(),
        "# modèle\n" + MODEL.replace("0.8\n", "8e-1 # unary\nc a note\n"),
    ],
)
def test_a_file_as_people_save_it(text):
    result = pdvision.mrf(graph=text.encode())
    assert (result.labels.tolist(), result.report.energy) == (BEST, pytest.approx(ENERGY))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("GRID 1 2 0", "MARKOV or BAYES"),
        (MODEL[:-5], "ends within the table of factor 2"),
        (MODEL + "1", "follow"),
        (MODEL.replace("0.2 0.8", "0,2 0,8"), "point for decimals"),
        (MODEL.replace("0.2 0.8", "-0.2 0.8"), "logarithms"),
        (MODEL.replace("2 1 2", "2 1 3"), "factor 2 must be whole numbers from 0 to 2"),
        (MODEL.replace("2 1 2", "2 1 1"), "twice"),
        (MODEL.replace("2 3 2", "2 2 2"), "factor 1 must have 4 entries"),
        (MODEL.replace("0.2 0.8", "0 0"), "forbid every labelling"),
        ("MARKOV 2 2 2 3 1 0 1 1 2 0 1 2 1 0 2 0 1 4 1 0 0 1", "forbid every labelling"),
        ("MARKOV 1000000000000 2", "limit"),
        ("MARKOV 2 1000000000000 2 0", "limit"),
        ("MARKOV 3 9999 9999 9999 1 3 0 1 2", "limit"),
    ],
)
def test_faults_are_named(text, complaint):
    error = refusal(pdvision.mrf, graph=text.encode())
    assert complaint in error.detail
    assert error.field == "graph"
    assert isinstance(error, pdvision.TooLargeError) == (complaint == "limit")


def sums_modulo_three(random, variables, equations, planted):
    """Each factor forbids all but one remainder of three variables' sum."""
    hidden = random.integers(3, size=variables)
    scopes = np.array([random.choice(variables, 3, replace=False) for _ in range(equations)])
    sums = hidden[scopes].sum(1) % 3 if planted else random.integers(3, size=equations)
    tables = [
        *random.uniform(0.1, 1, (variables, 3)),
        *(1 * (np.indices((3, 3, 3)).sum(0).ravel() % 3 == sums[:, None])),
    ]
    lines = ["MARKOV", variables, "3 " * variables, len(tables), *(f"1 {node}" for node in range(variables))]
    lines += [f"3 {a} {b} {c}" for a, b, c in scopes] + [f"{len(row)} {' '.join(map(str, row))}" for row in tables]
    return " ".join(map(str, lines)).encode(), lambda labels: (labels[..., scopes].sum(-1) % 3 == sums).all(-1)


@pytest.mark.parametrize(("variables", "equations"), [(60, 40), (60, 55), (2000, 1000)])
def test_a_feasible_model_gets_an_allowed_labelling(variables, equations, random):
    graph, allows = sums_modulo_three(random, variables, equations, planted=True)
    result = pdvision.mrf(graph=graph)
    assert allows(result.labels)
    assert result.report.lower_bound <= result.report.energy


def test_a_model_is_refused_exactly_if_it_forbids_every_labelling(random):
    every, feasible = np.indices((3,) * 7).reshape(7, -1).T, []
    for _ in range(40):
        graph, allows = sums_modulo_three(random, 7, 7, planted=False)
        feasible.append(allows(every).any())
        if feasible[-1]:
            assert allows(pdvision.mrf(graph=graph).labels)
        else:
            assert refusal(pdvision.mrf, graph=graph).code == "infeasible"
    assert 5 < sum(feasible) < 35


def test_a_search_that_reaches_its_limit_says_so(random):
    report = pdvision.mrf(graph=sums_modulo_three(random, 300, 290, planted=True)[0], max_iterations=5).report
    assert (report.energy, report.converged) == (None, False)
    assert "max_iterations" in report.warnings[0]


def test_fuzzed_files_are_solved_or_refused(random):
    junk = ["", "0", "1", "2", "3", "-1", "1e999", "nan", "1e-320", "0.5", "9" * 30, "x", "\0", "1 1", "#", "99999"]
    solved = 0
    for _ in range(1500):
        words = MODEL.split()
        for position in random.integers(len(words), size=random.integers(1, 4)):
            words[position] = junk[random.integers(len(junk))]
        try:
            report = pdvision.mrf(graph=" ".join(words).encode(), max_iterations=10).report
        except pdvision.InputError:
            continue
        solved += 1
        assert report.energy is None or report.lower_bound <= report.energy < np.inf
    assert 50 < solved < 1000


def test_over_http_and_the_command_line(client, tmp_path, capsys):
    answer = client.post("/v1/mrf", files={"graph": MODEL.encode()})
    assert opened(answer.content).tolist() == [BEST]
    assert json.loads(answer.headers["x-report"])["energy"] == pytest.approx(ENERGY)
    (tmp_path / "model.uai").write_text(MODEL)
    for flag in ([], ["--graph"]):
        assert main(["mrf", *flag, str(tmp_path / "model.uai"), "-o", str(tmp_path / f"{len(flag)}.npy")]) == 0
        assert np.load(tmp_path / f"{len(flag)}.npy").tolist() == BEST
