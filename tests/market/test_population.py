import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spiralign import InputError
from spiralign.market import Component, Scenario, threshold
from spiralign.market.moments import Moments
from spiralign.market.population import Mixture, load_population


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "population.csv").write_text(text, encoding="utf-8")
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "position,sd,weight\n-0.4,0.25,0.5\n0.4,0.25,0.5\n",
        "position,sd,weight,Remarks\n-0.4,0.25,0.5,from wave 3\n0.4,0.25,0.5,\n",
        "\ufeffOur users\n\nWeight;Position;SD\n50%;-0,4;0,25\n\n50%;0,4;0,25\n",
    ],
)
def test_the_benchmark_population_from_a_file(saved, text):
    assert Scenario(population=saved(text)) == Scenario()


def test_a_file_sets_groups_and_dimensions(saved):
    scenario = Scenario(population=saved("group,position,position_2\nA,-0.5,0.1\nB,0.5,0.2\n,0.1,0\n"))
    assert scenario.n_dimensions == 2
    assert [part.label for part in scenario.population] == ["A", "B", "right"]


def test_point_masses_have_their_exact_threshold(saved):
    verdict = threshold(population=saved("position,weight\n-0.5,1\n0,2\n0.5,1\n"), lambda_=0)
    assert verdict.critical_alpha == pytest.approx(1 / 0.25)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("position,weight\n0.1,1\n3,1\n", "row 3: position"),
        ("position,weight\n0.1,-1\n", "row 2: weight"),
        ("position,weight\n0.1,\n", "row 2, column 'weight'"),
        ("position,weights\n0.1,1\n", "Did you mean 'weight'"),
        ("position,position_3\n0.1,1\n", "position_2"),
        ("position,n\n0.1,30\n", "unknown column 'n'"),
        ("group,position,weight\nA,-0.5,1\nB,0.5,2\nTotal,0,3\n", "row 4 is a total"),
        ("position\n", "0 rows"),
        ("x\n0.1\n", "position"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        load_population(saved(text))


components = st.builds(
    Component,
    position=st.floats(-1, 1),
    sd=st.sampled_from([0, 0.1, 0.7]),
    weight=st.floats(0.1, 3),
    group=st.sampled_from([None, "a"]),
)


@given(st.lists(components, min_size=1, max_size=4), st.integers(1, 3), st.sampled_from([0, 1]))
def test_the_theorys_moments_are_those_of_the_users_drawn(population, dimensions, balance):
    mixture, point = Mixture.of(population, dimensions), np.full(dimensions, 0.1234)
    x = np.empty((dimensions, 40_000))
    sizes = mixture.draw(np.random.default_rng(0), x)
    directions = (x - point[:, None]) / np.linalg.norm(x - point[:, None], axis=0)
    groups = np.split(x, sizes.cumsum()[:-1] if balance else [], axis=1)
    centred = np.hstack([group - group.mean(1, keepdims=True) for group in groups])
    moments = Moments(mixture)
    np.testing.assert_allclose(moments.mean, x.mean(1), atol=0.02)
    np.testing.assert_allclose(moments.sorting(point, balance), centred @ directions.T / 40_000, atol=0.02)
