from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr

from tests.support.bag_cohorts import RISKY_TILES, as_cohort, planted
from tests.support.held_out import held_out_c_index
from tests.support.per_patient import PLAIN
from wsitools.errors import WsitoolsError
from wsitools.models.fitting import fit
from wsitools.models.methods import METHODS, NETWORK_ALONE, bag_learner, sampling, training
from wsitools.models.methods import bags as bags_module
from wsitools.models.methods.bags import fit_scaling
from wsitools.models.methods.learner import percentile_ranks
from wsitools.models.methods.sampling import TrainingBags
from wsitools.models.selection import choose_method
from wsitools.stages.settings import Settings
from wsitools.survival.metrics import concordance

NETWORKS = ("deepattnmisl", "deepdismisl", "abmil", "deepmisl", "mesonet", "meanpool", "maxpool")
EXACT = Settings(device="cpu", jobs=1, precision="float32")


def learner_of(method, cohort, **options):
    return METHODS[method].load()(cohort, choose_method(method, options).options)


def trained(learner, outcomes, rows=None, seed=0):
    rows = np.arange(len(outcomes)) if rows is None else rows
    return learner.fit(rows, outcomes[rows], np.random.default_rng(seed)).arrays


def held_out(method, cohort, outcomes, rows, **options):
    """The learner, its fit on `rows`, and its C-index on the others."""
    learner, heads = learner_of(method, cohort, **options), choose_method(method, {}).heads
    others = np.setdiff1d(np.arange(len(cohort)), rows)
    fitted = fit(learner, heads, rows, outcomes[rows], np.random.default_rng(0), calibrate=False)
    risks = fitted.risks(heads[0], fitted.outputs(learner, others))
    return learner, fitted, concordance(outcomes[others], risks)


@pytest.mark.parametrize("method", ["deepattnmisl", "deepdismisl"])
def test_finds_a_risk_that_lies_in_a_few_tiles(method):
    bags, outcomes, at_risk = planted(300)
    cohort, rows = as_cohort(bags), np.arange(150)
    learner, fitted, score = held_out(method, cohort, outcomes, rows)
    assert score > concordance(outcomes[rows + 150], at_risk[150:].astype(float)) - 0.04
    assert score > held_out("meanfeature", cohort, outcomes, rows)[2] + 0.1
    new = 150 + np.flatnonzero(at_risk[150:])
    firsts = [np.argsort(-learner.score_tiles(fitted.arrays, row))[:RISKY_TILES] for row in new]
    assert np.mean(np.array(firsts) < RISKY_TILES) > 0.9


@pytest.mark.parametrize("method", ["deepattnmisl", "deepdismisl", "meanfeature"])
def test_learns_nothing_from_shuffled_labels(method):
    bags, outcomes, _ = planted(150, tiles=12, width=8)
    cohort, scores = as_cohort(bags), []
    chosen = choose_method(method, {"epochs": 4, "clusters": 3})
    for shuffle in range(10):
        labels = outcomes[np.random.default_rng(shuffle).permutation(150)]
        scores.append(held_out_c_index(cohort, labels, chosen, np.arange(150) % 2))
    assert np.mean(scores) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("tiles", [5, 400])
@pytest.mark.parametrize("method", PLAIN)
def test_a_packed_batch_gives_the_risks_and_gradients_of_a_pass_for_each_patient(method, tiles):
    bags, outcomes, _ = planted(9, tiles, width=8)
    bags["p0003"] = bags["p0003"][:1]
    learner, rows = learner_of(method, as_cohort(bags), epochs=3, **NETWORK_ALONE), np.arange(9)
    arrays = trained(learner, outcomes)
    (network,) = learner.members(arrays)
    plain, clusters = PLAIN[method](network), learner.clusters or [None] * 9
    inputs = [
        plain.prepare(arrays, *patient) for patient in zip(bags.values(), clusters, strict=True)
    ]
    expected = torch.cat([plain(patient) for patient in inputs])
    np.testing.assert_allclose(learner.apply(arrays, rows), expected.detach(), atol=1e-5)

    whole, rng = learner.bags(rows, arrays), np.random.default_rng(0)
    resident = TrainingBags(whole, [None] * 9, 0, torch.float32, rng)
    batch = resident.pack(rows, resident.choose())
    weights = torch.linspace(-1, 1, 9)
    (ours,) = torch.autograd.grad(network(batch) @ weights, network.first.weight)
    (theirs,) = torch.autograd.grad(expected @ weights, next(plain.parameters()))
    np.testing.assert_allclose(ours, theirs[:, :, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("method", "options", "expected"),
    [
        ("mesonet", {"top": 3}, lambda s: [*s[:3], *s[:-4:-1]]),
        ("maxpool", {}, lambda s: s[-1:]),
        ("meanpool", {}, lambda s: [s.mean()]),
        (
            "deepdismisl",
            {"percentiles": (0, 100), "bag_size": 12_000},
            lambda s: s[[0, -1]].repeat(5),
        ),
    ],
)
def test_each_baseline_reads_the_scores_that_it_names(method, options, expected):
    bags, outcomes, _ = planted(8, tiles=20, width=4)
    learner = learner_of(method, as_cohort(bags), epochs=1, **NETWORK_ALONE, **options)
    rows = np.arange(8)
    arrays = trained(learner, outcomes)
    summaries = learner.members(arrays)[0].summary(learner.bags(rows, arrays).pack(rows))
    for row in rows:
        scores = np.sort(learner.score_tiles(arrays, row))
        np.testing.assert_allclose(summaries[row].detach(), expected(scores), atol=1e-6)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 20_000), st.floats(0, 100), st.integers(1, 7))
def test_neighbours_are_the_tiles_nearest_to_a_percentile(size, percentile, neighbours):
    (ranks,) = percentile_ranks(np.array([[size]]), [percentile], neighbours)[0]
    nearest = np.percentile(np.arange(size), percentile, method="nearest")
    assert nearest in ranks and ranks[0] >= 0 and ranks[-1] < size
    assert len(set(ranks)) == min(size, neighbours) == ranks[-1] - ranks[0] + 1


@pytest.mark.parametrize(("step_tiles", "batch_values"), [(0, 800), (0, 1), (20, 800)])
@pytest.mark.parametrize("method", NETWORKS)
def test_bags_left_on_disk_train_the_same_model(method, step_tiles, batch_values, monkeypatch):
    bags, outcomes, _ = planted(20, tiles=30, width=8)
    cohort, rows = as_cohort(bags, settings=EXACT), np.arange(20)
    learner = learner_of(method, cohort, epochs=3, step_tiles=step_tiles)
    monkeypatch.setitem(bags_module.BATCH_VALUES, "cpu", batch_values)
    in_memory = learner.apply(trained(learner, outcomes), rows)
    monkeypatch.setattr(sampling, "RESIDENT_BYTES", 3000)
    monkeypatch.setattr(bag_learner, "_KEPT_VALUES", 0)
    np.testing.assert_allclose(
        learner.apply(trained(learner, outcomes), rows), in_memory, atol=1e-3
    )
    assert in_memory.std() > 0


@pytest.mark.parametrize("method", ["deepattnmisl", "deepdismisl"])
def test_neither_bfloat16_nor_the_features_units_change_the_ranking(method):
    bags, outcomes, _ = planted(100, tiles=20, width=16)

    def risks(bags, precision):
        cohort = as_cohort(bags, settings=replace(EXACT, precision=precision))
        learner = learner_of(method, cohort, epochs=8, clusters=3)
        return learner.apply(trained(learner, outcomes, np.arange(60)), np.arange(60, 100))

    shifted = {name: 64 * bag + 4096 for name, bag in bags.items()}
    assert spearmanr(risks(bags, "float32"), risks(shifted, "bfloat16"))[0] > 0.99


def test_a_feature_that_was_dead_in_training_stays_without_effect():
    bags, _, _ = planted(10, tiles=10, width=4)
    for bag in bags.values():
        bag[:, 0], bag[:, 1] = 3.3, bag[:, 1] * 1e-9
    scale = fit_scaling(as_cohort(bags).patients)["scale"]
    assert scale[0] == 0 and scale[1] < 101 * scale[2:].max()


def test_a_network_of_noise_does_not_drown_the_covariates():
    bags, outcomes, at_risk = planted(240, tiles=10, width=32)
    noise = dict(zip(bags, planted(240, tiles=10, width=32, seed=1).bags.values(), strict=True))
    cohort, rows = as_cohort(noise, covariates={"marker": at_risk.astype(float)}), np.arange(120)
    score = held_out("meanpool", cohort, outcomes, rows, epochs=25, learning_rate=3e-3)[2]
    assert score > held_out("clinical", cohort, outcomes, rows)[2] - 0.03


def test_early_stopping_keeps_the_best_epoch_of_patients_it_never_trains_on():
    _, outcomes, _ = planted(60, tiles=4, width=2)
    used, history = {True: set(), False: set()}, []

    def risks(network, items):
        used[network.training].update(items.tolist())
        if not network.training:
            history.append(network.weight.item())
        # What is learned on the others is wrong for the held-out patients.
        sign = 1 if network.training else -1
        return network(
            torch.tensor(-sign * np.log(outcomes.time[items, None]), dtype=torch.float32)
        )[:, 0]

    options = choose_method(
        "abmil", {"epochs": 50, "early_stop": 0.2, "learning_rate": 0.01}
    ).options
    rng, cpu = np.random.default_rng(0), torch.device("cpu")
    network = training.train(lambda: torch.nn.Linear(1, 1), risks, outcomes, options, rng, cpu)
    assert used[True].isdisjoint(used[False]) and 12 <= len(used[False]) <= 14
    assert len(history) == 1 + training.PATIENCE and network.weight.item() == history[0]


def test_divergence_is_an_error():
    bags, outcomes, _ = planted(20, tiles=10, width=4)
    with pytest.raises(WsitoolsError, match="diverged"):
        trained(learner_of("deepdismisl", as_cohort(bags), learning_rate=1e30), outcomes)
