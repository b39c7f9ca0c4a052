"""The expected figures are from R's survival package, with `strata(cancer)` in each formula."""

import numpy as np
import pytest

import wsitools
from tests.support.two_cancers import two_cancers

FEATURES, LABELS = two_cancers()
POOLED = FEATURES.merge(LABELS)


def evaluate(table, **options):
    return wsitools.evaluate(table, bootstraps=0, **options)


def test_the_c_index_is_rs():
    scores = evaluate(POOLED, column="marker", strata="cancer").iloc[0]
    assert (scores["c_index"], scores["strata"]) == (pytest.approx(0.6999648, abs=1e-6), "cancer")


def test_the_cox_table_is_rs():
    table = wsitools.cox(POOLED, column="marker", adjust="organ", strata="cancer")
    expected = {
        "hazard_ratio": 2.161515,
        "adjusted_hazard_ratio": 2.1887564,
        "adjusted_hr_low": 1.8258943,
        "ph_p": 0.7778612,
        "likelihood_ratio": 75.59456,
    }
    assert table.iloc[0][list(expected)].to_dict() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("cut", "expected"),
    [
        ("median", [3.26115405e-14, 3.10939991, 2.29099021, 0.89915804]),
        ("tertiles", [9.29111851e-16, 4.80256807, 3.24820178, 0.9285483]),
    ],
)
def test_the_comparison_of_groups_is_rs(cut, expected):
    last = wsitools.km(POOLED, column="marker", cut=cut, strata="cancer").iloc[-1]
    found = last[["logrank_p", "hazard_ratio", "hr_low", "ph_p"]].tolist()
    assert found == pytest.approx(expected, rel=1e-5, abs=0) and last["strata"] == "cancer"


def test_groups_that_share_no_stratum_are_not_compared():
    last = wsitools.km(POOLED, column="cancer", strata="cancer").iloc[-1]
    assert last[["logrank_p", "hazard_ratio"]].isna().all()


def test_groups_within_strata_lose_a_degree_of_freedom_for_each_stratum():
    side = np.where(POOLED["marker"] > POOLED["marker"].median(), "+", "-")
    table = POOLED.assign(kind=POOLED["cancer"] + side)
    found = wsitools.km(table, column="kind", strata="cancer")["logrank_p"][0]
    # R's survdiff in each cancer alone gives statistics that add up to this.
    assert found == pytest.approx(np.exp(-57.5712529 / 2), rel=1e-5, abs=0)


@pytest.mark.parametrize("figure", ["c_index", "auc", "uno_c"])
def test_telling_the_strata_apart_earns_nothing(figure):
    table = POOLED.assign(risk=POOLED["cancer"].eq("PAAD") * 1.0)
    assert evaluate(table)[figure][0] > 0.7
    assert evaluate(table, strata="cancer")[figure][0] == 0.5


@pytest.mark.parametrize("figure", ["auc", "uno_c"])
def test_a_stratum_without_deaths_changes_no_figure(figure):
    table = POOLED.assign(risk=POOLED["marker"], event=POOLED["event"] * (POOLED.index % 2))
    alone = evaluate(table, where="cancer=PAAD", horizon=9)[figure][0]
    assert evaluate(table, strata="cancer", horizon=9)[figure][0] == pytest.approx(alone)


def test_a_patient_without_a_stratum_is_left_out_with_a_warning(caplog):
    table = POOLED.assign(cancer=np.where(POOLED.index < 3, "", POOLED["cancer"]))
    assert evaluate(table, column="marker", strata="cancer")["patients"][0] == len(POOLED) - 3
    assert "who have no cancer" in caplog.text


@pytest.fixture(scope="module")
def stratified():
    return wsitools.crossval(FEATURES, labels=LABELS, strata="cancer", name="stratified")


@pytest.mark.parametrize("command", [evaluate, wsitools.cox, wsitools.km])
@pytest.mark.parametrize("strata", [None, "cancer"])
def test_the_strata_of_crossval_need_no_labels(stratified, command, strata):
    bare = stratified.drop(columns=["strata", "stratum"])
    expected = command(bare, labels=LABELS, strata="cancer")
    assert command(stratified, strata=strata).equals(expected)


def test_methods_with_different_strata_are_not_compared(stratified, caplog):
    pooled = stratified.drop(columns=["strata", "stratum"]).assign(method="pooled")
    assert evaluate([stratified, pooled])["difference"].isna().all()
    assert "their strata differ" in caplog.text
