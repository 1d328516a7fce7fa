import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spiralign import InputError
from spiralign.market import calibrate, calibration, simulate


@pytest.mark.parametrize(
    ("gap", "distance", "alpha"),
    [(0.103, 0.1, 1.03), (0.103, 0.05, 2.07), (0.199, 0.1, 2.02), (0.199, 0.05, 4.03)],
)
def test_the_papers_alphas(gap, distance, alpha):
    assert calibrate(choice_gap=gap, distance=distance).summary() == {
        "alpha": pytest.approx(alpha, abs=0.005)
    }


def test_the_papers_rho_and_eta():
    found = calibrate(repeat_rate=0.71, directional_gap=0.032)
    assert found.summary() == {"rho": pytest.approx(1.99, abs=0.005), "eta": pytest.approx(0.05)}


@given(alpha=st.floats(0, 10), distance=st.floats(0.01, 0.5))
def test_equations_1_to_3_agree(alpha, distance):
    gap = calibration.choice_gap_from_alpha(alpha, distance)
    assert gap == pytest.approx(2 * calibration.congenial_probability(alpha, distance) - 1)
    assert calibration.alpha_from_choice_gap(gap, distance) == pytest.approx(alpha)


@given(rate=st.floats(0.01, 0.99), models=st.integers(2, 50))
def test_rho_gives_back_its_repeat_rate(rate, models):
    bonus = math.exp(calibration.rho_from_repeat_rate(rate, models))
    assert bonus / (bonus + models - 1) == pytest.approx(rate)


def test_equation_16_recovers_eta_from_one_step_of_the_market():
    def moved(right):
        population = [{"position": 0.4, "weight": right}, {"position": -0.4, "weight": 1 - right}]
        return (
            simulate(population=population, models=1, steps=1, initial_spread=0, eta=0.03).runs.z[:, 1].mean()
        )

    assert calibration.eta_from_gap(moved(0.9) - moved(0.1)) == pytest.approx(0.03, rel=0.01)


@pytest.mark.parametrize(
    ("measurements", "note"),
    [
        ({"directional_gap": 0.02, "p": 0.5}, "coincide"),
        ({"directional_gap": -0.02}, "did not move"),
        ({"directional_gap": 0.2}, "extrapolation"),
        ({"repeat_rate": 0.1}, "chance"),
    ],
)
def test_a_value_that_the_market_cannot_trust_comes_with_a_note(measurements, note):
    assert note in calibrate(**measurements).notes[0]


@pytest.mark.parametrize(
    "measurements",
    [
        {},
        {"choice_gap": 0.1},
        {"choice_gap": 19.9, "distance": 0.1},
        {"repeat_rate": 1},
        {"directional_gap": math.nan},
    ],
)
def test_missing_or_impossible_measurements_are_refused(measurements):
    with pytest.raises(InputError):
        calibrate(**measurements)
