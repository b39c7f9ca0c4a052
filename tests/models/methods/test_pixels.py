"""The methods that train on pixels, on slides with planted survival."""

import errno
import io
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.support.held_out import held_out_c_index
from tests.support.pixel_cases import SETTINGS, SIDE, planted_cohort, tissue_table
from wsitools.cohort.cohort import Cohort, Patient
from wsitools.errors import UsageError, WsitoolsError
from wsitools.models.methods import METHODS
from wsitools.models.methods.pixels import sample, tile_networks, tissues, wsisa
from wsitools.models.methods.pixels.groups import GroupNetwork
from wsitools.models.selection import choose_method
from wsitools.stages.pixels import read_tiles
from wsitools.survival.outcomes import Outcomes

QUICK = {"epochs": 4, "learning_rate": 1e-3, "min_sample": 6, "clusters": 2}
QUICK |= {"weight_decay": 5e-4, "batch_size": 32}
FEW = np.arange(24)
PIXEL_METHODS = ["tissue-convsurv", "deepconvsurv", "wsisa"]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return planted_cohort(tmp_path_factory.mktemp("planted"), 90)


def learner_for(method, cohort, **options):
    return closing(METHODS[method].load()(cohort, choose_method(method, QUICK | options).options))


def few(cohort):
    return replace(cohort, patients=cohort.patients[: len(FEW)])


def fitted(learner, outcomes):
    return learner.fit(FEW, outcomes[FEW], np.random.default_rng(0))


def out_of_fold(method, cohort, outcomes, **options):
    chosen = choose_method(method, QUICK | options)
    return held_out_c_index(cohort, outcomes, chosen, np.arange(len(cohort)) % 3)


def test_areas_find_the_area_and_the_networks_add_the_look(planted):
    areas = out_of_fold("areas", *planted, dichotomize=True)
    assert areas > 0.6
    assert out_of_fold("tissue-convsurv", *planted) > areas + 0.08


def test_networks_that_only_memorise_do_not_drown_the_areas(planted):
    cohort = planted[0]
    area = np.array([np.sum(p.tables[0]["tissue"] == 4) for p in cohort.patients])
    outcomes = Outcomes(np.random.default_rng(0).exponential(0.75**area), np.ones(len(area), bool))
    memorising = {"epochs": 20, "learning_rate": 3e-3, "min_sample": 1, "weighting": False}
    areas = out_of_fold("areas", cohort, outcomes, dichotomize=True)
    assert out_of_fold("tissue-convsurv", cohort, outcomes, **memorising) > areas - 0.04 > 0.6


@pytest.mark.parametrize("method", ["deepconvsurv", "wsisa"])
def test_the_baselines_find_the_planted_risk(method, planted):
    assert out_of_fold(method, *planted) > 0.68


@pytest.mark.parametrize("method", ["areas", "tissue-convsurv"])
def test_shuffled_outcomes_are_not_predicted(method, planted):
    cohort, outcomes = planted
    shuffled = outcomes[np.random.default_rng(0).permutation(len(outcomes))]
    assert out_of_fold(method, cohort, shuffled, dichotomize=True) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("method", PIXEL_METHODS)
def test_a_saved_fit_gives_a_patient_the_same_alone(method, planted):
    cohort, outcomes = few(planted[0]), planted[1]
    with learner_for(method, cohort, epochs=1) as learner:
        fit = fitted(learner, outcomes)
        together = learner.apply(fit.arrays, FEW)
        np.testing.assert_array_equal(
            learner.apply(fitted(learner, outcomes).arrays, FEW), together
        )
    if fit.features is not None:
        np.testing.assert_array_equal(fit.features, together)
    saved = io.BytesIO()
    np.savez(saved, **fit.arrays)
    arrays = np.load(io.BytesIO(saved.getvalue()), allow_pickle=False)
    with learner_for(method, replace(cohort, patients=cohort.patients[5:6])) as alone:
        np.testing.assert_array_equal(alone.apply(arrays, np.array([0]))[0], together[5])


@pytest.mark.parametrize("method", PIXEL_METHODS)
def test_each_tile_is_read_once_for_all_folds(method, planted, monkeypatch):
    read = []

    def counting(table, rows, settings):
        read.extend((table.name, x, y) for x, y in table["coords"])
        return read_tiles(table, rows, settings)

    monkeypatch.setattr(sample, "read_tiles", counting)
    in_this_process = SimpleNamespace(run=lambda work, source: work(source))
    cohort = replace(few(planted[0]), worker=in_this_process)
    with learner_for(method, cohort, epochs=2) as learner:
        for _ in range(2):
            learner.apply(fitted(learner, planted[1]).arrays, FEW)
        assert len(read) == len(set(read)) == len(learner.sample)


def test_the_networks_never_see_the_unseen_patients(planted):
    cohort, outcomes = few(planted[0]), planted[1][FEW]
    with learner_for("tissue-convsurv", cohort, epochs=1) as learner:
        first = fitted(learner, outcomes)
        changed = Outcomes(np.where(first.unseen, 1 / outcomes.time, outcomes.time), outcomes.event)
        np.testing.assert_array_equal(
            fitted(learner, changed).features[:, :128], first.features[:, :128]
        )
    assert first.unseen.sum() == 6


def test_tissue_features_and_their_ablations(planted):
    cohort, outcomes = few(planted[0]), planted[1]
    with learner_for("tissue-convsurv", cohort, epochs=1) as learner:
        whole = fitted(learner, outcomes)
    with learner_for("tissue-convsurv", cohort, epochs=1, areas=False, weighting=False) as learner:
        plain = fitted(learner, outcomes)
    assert whole.features.shape == (24, 133) and plain.features.shape == (24, 128)
    assert np.flatnonzero(whole.unpenalised).tolist() == [128, 129, 130, 131, 132]
    names = whole.arrays["names"]
    assert list(names[[0, 32, 127, 128]]) == ["TUM_0", "LYM_0", "MUC_31", "max_tumor_area"]
    assert whole.features[:, :32].any() and not whole.features[:, 32:64].any()
    assert set(np.unique(whole.features[:, 128:])) == {0, 1}
    share = np.array([np.mean(p.tables[0]["tissue"] == 4) for p in cohort.patients])
    np.testing.assert_allclose(whole.features[:, :32], plain.features[:, :32] * share[:, None])


def test_the_search_keeps_the_tissue_that_carries_the_risk(planted):
    cohort, outcomes = planted
    options = {"tissues": ("all",), "search_tissues": True, "areas": False, "weighting": False}
    with learner_for("tissue-convsurv", cohort, **options) as learner:
        fit = learner.fit(np.arange(len(cohort)), outcomes, np.random.default_rng(0))
        assert learner.tissues == ["LYM", "MUC", "STR", "TUM"]
    assert {"TUM"} <= {name[:3] for name in fit.arrays["names"]} <= {"TUM", "STR"}


def test_the_search_is_not_fooled_by_a_network_that_memorised():
    rng = np.random.default_rng(0)
    risk, unseen = rng.normal(size=200), np.arange(200) < 50
    outcomes = Outcomes(rng.exponential(np.exp(-risk)), np.ones(200, bool))
    memorised = np.where(unseen, rng.normal(size=200), -np.log(outcomes.time))
    trained = [GroupNetwork({"weights": x}, x[:, None], x) for x in (memorised, risk)]
    assert tissues._best_subset(trained, np.empty((200, 0)), True, outcomes, unseen, 0) == [1]


@pytest.mark.parametrize(("scores", "kept"), [([0.4, 0.7, 0.6], [1, 2]), ([0.4, 0.5, 0.3], [1])])
def test_wsisa_scores_only_the_tiles_of_clusters_that_it_kept(scores, kept, planted, monkeypatch):
    verdicts = iter(scores)
    monkeypatch.setattr(wsisa, "concordance", lambda *_: next(verdicts))
    with learner_for("wsisa", few(planted[0]), epochs=1, clusters=3, sample=1.0) as learner:
        arrays = fitted(learner, planted[1]).arrays
        scored = np.concatenate([np.isfinite(learner.score_tiles(arrays, row)) for row in FEW])
        np.testing.assert_array_equal(scored, np.isin(learner.groups(arrays, FEW), kept))
    assert 0 < scored.sum() < len(scored)


def test_tile_scores_cover_the_chosen_tissues_beyond_the_sample(planted):
    cohort = few(planted[0])
    with learner_for(
        "tissue-convsurv", cohort, epochs=1, min_sample=1, tissues=("TUM",)
    ) as learner:
        scores = learner.score_tiles(fitted(learner, planted[1]).arrays, 0)
        assert len(learner.sample.tiles_of(0)) == 1
    np.testing.assert_array_equal(np.isfinite(scores), cohort.patients[0].tables[0]["tissue"] == 4)


def test_a_backbone_is_fine_tuned_and_needs_no_file_to_predict(planted, monkeypatch):
    cohort, outcomes, rows = few(planted[0]), planted[1], np.arange(6)
    with learner_for(
        "wsisa", cohort, epochs=1, clusters=1, min_sample=2, backbone="tissue"
    ) as learner:
        fit = learner.fit(rows, outcomes[rows], np.random.default_rng(0))
        first, start = next(tile_networks.pretrained("tissue").named_parameters())
        moved = np.abs(fit.arrays[f"group0.weights.{first}"] - start.detach().numpy()).max()
        assert 0 < moved < 0.01
        monkeypatch.delattr(tile_networks, "find_encoder")
        np.testing.assert_array_equal(learner.apply(fit.arrays, rows), fit.features)


def test_the_network_is_the_papers():
    network = tile_networks.deep_conv_surv(224)
    shapes = [tuple(p.shape) for p in network.parameters() if p.ndim > 1]
    assert shapes == [(32, 3, 7, 7), (32, 32, 5, 5), (32, 32, 3, 3), (32, 288), (1, 32)]
    smallest = tile_networks.deep_conv_surv(82)
    assert smallest(torch.zeros(2, 82, 82, 3, dtype=torch.uint8)).shape == (2, 33)
    with pytest.raises(UsageError, match="raise --size"):
        tile_networks.deep_conv_surv(81)


def test_the_sample_holds_the_right_pixels_of_each_of_a_patients_slides(tmp_path):
    layouts = np.array([[["TUM", "STR", "LYM"]] * 2, [["LYM", "TUM", "TUM"]] * 2])
    tables = [tissue_table(tmp_path / f"{n}.svs", layouts[n], 0, n) for n in range(2)]
    cohort = Cohort([Patient("one", tables)], replace(SETTINGS, jobs=2))
    with learner_for("tissue-convsurv", cohort, tissues=("lym", "TUM"), min_sample=3) as learner:
        drawn = learner.sample
        kept = drawn.pixels(np.arange(len(drawn))).astype(float)
    assert np.bincount(drawn.strata).tolist() == [2, 3]
    every = np.concatenate(
        [batch for table in tables for batch in read_tiles(table, None, SETTINGS)]
    )
    assert kept.shape[1:] == (SIDE, SIDE, 3)
    assert np.abs(kept - every[drawn.places]).mean() < 4


def test_sample_sizes(planted):
    table = planted[0].patients[0].tables[0]
    big = replace(table, arrays={"coords": np.zeros((4000, 2), int)})

    def size(**options):
        return len(sample.draw(big, np.zeros(4000, int), choose_method("wsisa", options).options))

    assert (size(), size(sample=0.001), size(sample=0.5)) == (200, 32, 500)
    assert size(sample=0.5, max_sample=0) == 2000


def test_refusals_name_the_cause(planted, tmp_path, monkeypatch):
    cohort = few(planted[0])
    with pytest.raises(UsageError, match="no tissue FAT; give --tissues from BACK,LYM"):
        learner_for("tissue-convsurv", cohort, tissues=("fat",))
    gone = tissue_table(tmp_path / "gone.svs", np.array([["TUM"]]), 0, 0)
    (tmp_path / "gone.svs").unlink()
    with pytest.raises(WsitoolsError, match="gone: its slide is no longer"):
        learner_for("deepconvsurv", replace(cohort, patients=[Patient("gone", [gone])]))

    def full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(sample, "open", full_disk, raising=False)
    with pytest.raises(WsitoolsError, match=r"No space left.*set TMPDIR"):
        learner_for("deepconvsurv", cohort)


def test_the_papers_tissue_weights_count_the_glass(tmp_path):
    table = tissue_table(tmp_path / "a.svs", np.full((2, 4), "TUM"), 0, 0)
    on_tissue = {n: a if n == "tissue_classes" else a[:2] for n, a in table.arrays.items()}
    cohort = Cohort([Patient("a", [replace(table, arrays=on_tissue)])], SETTINGS)
    for paper, share in ((False, 1), (True, 2 / 8)):
        with learner_for("tissue-convsurv", cohort, paper=paper, areas=False) as learner:
            assert learner.tissue_shares[0].tolist() == [share, 0, 0, 0]


def test_the_papers_wsisa_clusters_thumbnails_of_50_px(planted):
    cohort = replace(planted[0], patients=planted[0].patients[:1])
    with learner_for("wsisa", cohort, paper=True) as learner:
        assert learner.sample.thumbnails.shape[1] == 50 * 50 * 3
