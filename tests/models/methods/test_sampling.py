import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.bench.large_cohorts import large_cohort
from tests.models.methods.test_bag_networks import EXACT, held_out, learner_of, trained
from tests.support.bag_cohorts import as_cohort, planted
from wsitools.errors import UsageError
from wsitools.models.methods import NETWORK_ALONE, bag_learner
from wsitools.models.methods.bags import fit_scaling
from wsitools.models.methods.sampling import TrainingBags, sample_tiles
from wsitools.models.methods.training import _adam
from wsitools.options import Options
from wsitools.survival.metrics import concordance


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.integers(0, 6), min_size=1, max_size=60), st.data())
def test_no_cluster_gives_two_tiles_more_than_one_that_has_tiles_left(labels, data):
    clusters, count = np.array(labels), data.draw(st.integers(1, len(labels)))
    tiles = sample_tiles(clusters, count, np.random.default_rng(count))
    assert len(tiles) == count and (np.diff(tiles) > 0).all()
    sizes, taken = np.bincount(clusters, minlength=7), np.bincount(clusters[tiles], minlength=7)
    assert (taken[taken < sizes] >= taken.max() - 1).all()


def test_samples_differ_and_each_has_the_mean_of_every_cluster():
    bags, _, _ = planted(2, tiles=900, width=6)
    learner, rows = learner_of("deepattnmisl", as_cohort(bags), step_tiles=50), np.array([1])
    whole = learner.bags(np.arange(2), fit_scaling(learner.cohort.patients))
    rng, every = np.random.default_rng(0), whole.pack(rows)
    sampled = TrainingBags(whole, learner.centres, learner.step_tiles, torch.float32, rng)
    first, second = (sampled.pack(rows, np.array([0, number])) for number in range(2))
    assert first.features.shape == (50, 6) and not first.features.equal(second.features)
    for cluster in range(10):
        own, true = (each.features[each.clusters == cluster] for each in (first, every))
        np.testing.assert_allclose(own.mean(dim=0), true.mean(dim=0), atol=1e-5)


@pytest.mark.parametrize(
    ("method", "tiles", "options", "expected"),
    [
        ("deepattnmisl", 4000, {"clusters": 3}, 15),
        ("deepattnmisl", 100, {}, 0),
        ("deepattnmisl", 4000, {"paper": True}, 0),
        ("deepmisl", 4000, {"cluster_pool": "max"}, 1024),
        ("deepdismisl", 4000, {}, 0),
    ],
)
def test_by_default_only_large_bags_are_sampled(method, tiles, options, expected):
    cohort = as_cohort(planted(2, tiles, width=80).bags)
    assert learner_of(method, cohort, **options).step_tiles == expected


@pytest.mark.parametrize(("method", "step_tiles"), [("deepattnmisl", 50), ("meanpool", 100)])
def test_samples_train_the_network_that_all_tiles_do(method, step_tiles):
    bags, outcomes, _ = planted(90, tiles=500, width=16)
    cohort, risks = as_cohort(bags, settings=EXACT), []
    for tiles in (0, step_tiles):
        learner = learner_of(method, cohort, epochs=30, **NETWORK_ALONE | {"step_tiles": tiles})
        risks.append(learner.apply(trained(learner, outcomes, np.arange(60)), np.arange(60, 90)))
    assert 0.99 < np.corrcoef(risks)[0, 1] < 1 - 1e-9


def test_samples_find_a_risk_that_lies_in_one_tile_in_a_hundred():
    bags, outcomes, at_risk = large_cohort(240, 1000, 64)
    cohort, rows = as_cohort(dict(bags)), np.arange(120)
    score = held_out("deepattnmisl", cohort, outcomes, rows, step_tiles=50)[2]
    assert score > concordance(outcomes[rows + 120], at_risk[120:].astype(float)) - 0.04
    assert score > held_out("meanfeature", cohort, outcomes, rows)[2] + 0.1


@pytest.mark.parametrize(
    ("method", "options"),
    [("deepattnmisl", {"layers": (8, 4)}), ("deepdismisl", {}), ("abmil", {"attend_input": True})],
)
def test_networks_scored_together_give_the_risks_of_each_alone(method, options, monkeypatch):
    monkeypatch.setattr(bag_learner, "_JOINT_OUTPUTS", 16)
    bags, outcomes, _ = planted(20, tiles=30, width=8)
    options = options | {"epochs": 2, "ensemble": 3} | NETWORK_ALONE
    learner, rows = learner_of(method, as_cohort(bags), **options), np.arange(20)
    arrays = trained(learner, outcomes)
    batch = learner.bags(rows, arrays).pack(rows)
    alone = [network(batch).detach() for network in learner.members(arrays)]
    np.testing.assert_allclose(learner.apply(arrays, rows), np.mean(alone, axis=0), atol=1e-6)


def test_a_sample_too_small_for_the_clusters_is_refused():
    with pytest.raises(UsageError, match="at least the 10 clusters"):
        learner_of("deepattnmisl", as_cohort(planted(2).bags), step_tiles=9)


def test_steps_are_those_of_torchs_adam():
    ours, theirs, x = torch.nn.Linear(3, 1), torch.nn.Linear(3, 1), torch.eye(3)
    ours.unused, theirs.unused = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)
    theirs.load_state_dict(ours.state_dict())
    step = _adam(ours, Options(learning_rate=0.1, weight_decay=0.2))
    optimiser = torch.optim.Adam(theirs.parameters(), 0.1, weight_decay=0.2)
    for _ in range(5):
        step(ours(x).exp().sum())
        optimiser.zero_grad()
        theirs(x).exp().sum().backward()
        optimiser.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
