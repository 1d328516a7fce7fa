"""The compiled kernel against the reference, given the same random numbers."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.stats import chisquare

import spiralign
from spiralign.market import kernel
from tests.market import reference


def splitmix64(seed, numbers):
    """Outputs `numbers` (from 1) of the published generator."""
    word = np.uint64(seed) + np.asarray(numbers, np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> 27)) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> 31)


def test_the_generator_used_here_gives_the_published_numbers():
    assert splitmix64(0, [1, 2, 3]).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


@given(
    users=st.sampled_from([1, 2, 17, 513, 2560, 6001]),
    models=st.sampled_from([1, 2, 3, 4, 5, 16]),
    dimensions=st.sampled_from([1, 1, 1, 2, 3]),
    alpha=st.sampled_from([0.0, 0.5, 4.0, 21.5, 24.9, 25.1, 200.0]),
    rho=st.sampled_from([0.0, 0.0, 1.99, 60.0, 500.0]),
    spread=st.sampled_from([0.0, 0.1, 2.0]),
    split=st.floats(0, 1),
    seed=st.integers(0, 2**64 - 1),
)
@example(users=6001, models=4, dimensions=1, alpha=4.0, rho=0.0, spread=0.1, split=0.5001, seed=1)
@example(users=6001, models=3, dimensions=1, alpha=24.9, rho=0.0, spread=2.0, split=0, seed=2)
@example(users=6001, models=16, dimensions=1, alpha=4.0, rho=60.0, spread=2.0, split=0, seed=3)
def test_every_path_makes_the_choices_of_equations_10_and_11(
    users, models, dimensions, alpha, rho, spread, split, seed
):
    rng = np.random.default_rng(seed)
    bounds = np.array([0, round(split * users), users])
    x = rng.normal(0, 0.6, (dimensions, users)).clip(-1, 1).astype(np.float32)
    for group in np.split(x[0], bounds[1:2]):
        group.sort()
    z = rng.normal(0, spread, (models, dimensions)).clip(-1, 1)
    previous, step = rng.integers(-1, models, users).astype(np.int16), 7

    halves = splitmix64(seed, (step << 32) + np.arange(users // 2 + 1)).view(np.uint32)[:users]
    weights = reference.logit_weights(x.astype(float), z, alpha, rho, previous)
    expected = reference.choose(weights, ((halves >> 8) | 1) / 2**24)

    choices, keys = previous[None, None].copy(), np.array([seed], np.uint64)
    counts, sums = np.zeros((1, 1, 2, models, 1)), np.zeros((1, 1, 2, models, dimensions))
    rules = np.array([alpha]), np.array([rho])
    kernel.choose(
        x[None],
        bounds[None],
        keys,
        step,
        z[None, None],
        *rules,
        choices,
        counts,
        sums,
        kernel.scratch_for(models, dimensions),
    )

    for g in range(2):
        inside = slice(bounds[g], bounds[g + 1])
        sizes = np.bincount(expected[inside], minlength=models)
        assert counts[0, 0, g].sum() == sizes.sum()
        moved = np.abs(counts[0, 0, g, :, 0] - sizes).max()
        assert moved <= 1  # a draw within float32 rounding of a boundary
        totals = np.array([np.bincount(expected[inside], row[inside], models) for row in x]).T
        np.testing.assert_allclose(sums[0, 0, g], totals, atol=2e-3 + moved)
    if rho:
        assert (choices[0, 0] != expected).sum() <= 1


@given(
    users=st.sampled_from([512, 513, 1999, 2560, 6001]),
    models=st.integers(1, 4),
    spread=st.sampled_from([0.0, 0.05, 2.0]),
    decimals=st.sampled_from([0, 1, 7]),
    split=st.floats(0, 1),
    seed=st.integers(0, 2**64 - 1),
)
def test_a_batch_large_enough_for_the_index_gives_each_scenario_the_bits_that_it_gets_alone(
    users, models, spread, decimals, split, seed
):
    rng, scenarios = np.random.default_rng(seed), 60
    bounds = np.array([[0, round(split * users), users]])
    x = rng.normal(0, 0.6, (1, 1, users)).clip(-1, 1).round(decimals).astype(np.float32)
    for group in np.split(x[0, 0], bounds[0, 1:2]):
        group.sort()
    z = rng.normal(rng.uniform(-1, 1, (1, scenarios, 1, 1)), spread, (1, scenarios, models, 1)).clip(-1, 1)
    alpha, rho = rng.choice([0, 4, 24.9, 200], scenarios), np.arange(scenarios) % 4 // 3 * 1.5

    def tallies(which):
        size, keys = len(alpha[which]), np.array([seed], np.uint64)
        counts, sums = np.zeros((2, 1, size, 2, models, 1))
        choices, scratch = np.zeros((1, size, users), np.int16), kernel.scratch_for(models, 1)
        kernel.choose(
            x, bounds, keys, 3, z[:, which], alpha[which], rho[which], choices, counts, sums, scratch
        )
        return np.stack([counts, sums]), scratch.lookup.table.any()

    together, was_indexed = tallies(slice(None))
    assert was_indexed == (np.diff(bounds).max() >= 512)
    alone = np.concatenate([tallies(slice(s, s + 1))[0] for s in range(scenarios)], axis=2)
    np.testing.assert_array_equal(together, alone)


def test_dealing_makes_every_partition_equally_likely_and_keeps_a_user_whole():
    deals = 6000
    x = np.tile(np.array([[1, 2, 4, 8], [-1, -2, -4, -8]], np.float32), (deals, 1, 1))
    sizes = np.tile(np.array([1.0, 0, 2, 1])[:, None], (deals, 1, 1, 1, 1))
    sums = np.empty((deals, 1, 1, 4, 2))
    kernel.deal(x, splitmix64(5, np.arange(deals)), 1, sizes, sums)
    np.testing.assert_array_equal(sums[..., 0], -sums[..., 1])
    partitions = Counter(map(tuple, sums[:, 0, 0, :, 0]))
    assert len(partitions) == 12
    assert chisquare(list(partitions.values())).pvalue > 1e-3


def test_a_deal_mixes_users_across_blocks():
    users, deals = 2 * kernel.BLOCK + 7, 300
    x = np.tile(np.arange(users, dtype=np.float32), (deals, 1, 1))
    sizes = np.tile(np.array([1000.0, users - 2000, 1000])[:, None], (deals, 1, 1, 1, 1))
    sums = np.empty_like(sizes)
    kernel.deal(x, splitmix64(6, np.arange(deals)), 1, sizes, sums)
    assert (np.sort(x) == np.arange(users)).all()
    sd = np.sqrt(1000 * (users - 1000) * (users + 1) / 12)  # of a sum drawn without replacement
    scores = (sums[:, 0, 0, ::2, 0] - 1000 * (users - 1) / 2) / sd
    np.testing.assert_allclose([scores.mean(0), scores.std(0)], [[0, 0], [1, 1]], atol=0.2)


def copy_package(folder):
    return shutil.copytree(
        Path(spiralign.__file__).parent, folder / "spiralign", ignore=shutil.ignore_patterns("__pycache__")
    )


def deal_with_copy(package, home):
    """Deal three users in a new process, and return its imported modules and whether it had to compile."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(package.parent), "HOME": str(home), "XDG_CACHE_HOME": str(home)}
    script = (
        "import json, sys, numpy as np; from spiralign.market import kernel; sums = np.zeros((1,) * 5);"
        "kernel.deal(np.ones((1, 1, 3), 'f4'), np.ones(1, 'u8'), 1, sums + 3, sums);"
        "misses = kernel.random_numbers._deal.stats.cache_misses;"
        "print(json.dumps([kernel.__file__, sums.sum(), list(sys.modules), bool(misses)]))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    file, total, modules, has_compiled = json.loads(output)
    assert Path(file).is_relative_to(package)
    assert total == 3
    return modules, has_compiled


@pytest.mark.parametrize("writable_home", [True, False])
def test_a_read_only_install_works_and_caches_where_it_can(tmp_path, writable_home):
    package = copy_package(tmp_path)
    blocked = package / "market/kernel/__pycache__"  # as a file, it stops even the superuser from writing
    blocked.touch()
    deal_with_copy(package, tmp_path / "home" if writable_home else blocked)
    assert bool(list(tmp_path.rglob("*.nbi"))) == writable_home


def test_cached_code_loads_without_scipy_until_any_file_of_the_kernel_changes(tmp_path):
    package = copy_package(tmp_path)
    deal_with_copy(package, tmp_path)
    modules, has_compiled = deal_with_copy(package, tmp_path)
    assert not has_compiled
    assert "scipy.linalg" not in modules
    with (package / "market/kernel/users.py").open("a") as file:
        file.write("# changed\n")
    assert deal_with_copy(package, tmp_path)[1]
