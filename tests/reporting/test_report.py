import hashlib
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wsitools
from tests.support.simulated_outcomes import TABLE, Y
from tests.support.studies import simulated_study
from tests.support.two_cancers import two_cancers
from wsitools.cli.main import run
from wsitools.errors import UsageError, WsitoolsError
from wsitools.models.heads import HEADS
from wsitools.models.methods import METHODS
from wsitools.reporting.report import references
from wsitools.reporting.report.tables import median_follow_up

pytestmark = pytest.mark.xdist_group("report")

STUDY = simulated_study()
COMMON = {"labels": STUDY.labels, "time_unit": "years"}
ADJUST = ["age", "stage"]
STORED = Path(__file__).parents[1] / "files" / "data" / "format-1"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data.replace("\xa0", " ")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for name in ("labels", "development", "validation"):
        getattr(STUDY, name).to_csv(folder / f"{name}.csv", index=False)
    line = f"report {folder}/development.csv {folder}/validation.csv --labels {folder}/labels.csv"
    line += f" --time-unit years --adjust age,stage --bootstraps 100 -o {folder}/out/"
    assert run(line.split()) == 0
    return folder


@pytest.fixture(scope="module")
def page(folder):
    return Page((folder / "out" / "report.html").read_text())


@pytest.fixture
def report(monkeypatch):
    """Without drawing, which takes most of the time."""
    from wsitools.reporting.report import figures

    blank = figures.Picture("<svg></svg>", b"%PDF", 1.0)
    monkeypatch.setattr(figures, "_picture", lambda *_: blank)
    return lambda *risks, **options: wsitools.report(risks, bootstraps=100, **COMMON | options)


def table(folder, name, cohort):
    rows = pd.read_csv(folder / "out" / f"{name}.csv")
    return rows[rows["cohort"] == cohort]


def flagged(made, words):
    return any(words in flag for flag in made.flags)


def test_the_page_has_each_figure_and_table(page):
    assert (page.tags.count("svg"), page.tags.count("table")) == (6, 6)


def test_the_page_needs_no_other_file(page):
    links = [value for name, value in page.attributes if name.endswith(("href", "src"))]
    assert links and all(link.startswith("#") for link in links)
    assert not {"script", "link", "img"}.intersection(page.tags)


def test_each_link_leads_to_one_place(page):
    ids = [value for name, value in page.attributes if name == "id"]
    links = {value[1:] for name, value in page.attributes if name.endswith("href")}
    assert all(ids.count(link) == 1 for link in links)


def test_a_folder_gets_each_table_and_figure(folder):
    tables = "baseline calibration calibration_groups cox decision_curves discrimination flow"
    figures = "calibration decision_curves flow hospitals kaplan_meier subgroups"
    expected = {f"{name}.csv" for name in f"{tables} hospitals risk_groups subgroups".split()}
    expected |= {"report.html", *(f"{name}.pdf" for name in figures.split())}
    assert {path.name for path in (folder / "out").iterdir()} == expected
    assert (folder / "out" / "flow.pdf").read_bytes().startswith(b"%PDF")


def test_no_file_names_a_patient_or_a_folder(folder):
    for path in (folder / "out").iterdir():
        assert b"SECRET" not in path.read_bytes() and bytes(folder) not in path.read_bytes()


def test_the_inputs_hashes_are_given(folder, page):
    assert hashlib.sha256((folder / "labels.csv").read_bytes()).hexdigest() in page.text


@pytest.mark.parametrize("cohort", ["Development", "Validation"])
def test_discrimination_and_calibration_are_evaluates(folder, cohort):
    theirs = wsitools.evaluate(getattr(STUDY, cohort.lower()), bootstraps=100, **COMMON)
    ours = table(folder, "discrimination", cohort).set_index("method").loc["m"]
    assert ours["c_index_low"] == theirs["c_index_low"][0]
    assert [ours["auc_3y"], ours["auc_5y"]] == theirs["auc"].tolist()
    for column in ("brier", "calibration_slope_low", "observed_over_expected"):
        assert table(folder, "calibration", cohort)[column].tolist() == theirs[column].tolist()


@pytest.mark.parametrize("cohort", ["Development", "Validation"])
def test_the_cox_table_is_coxs(folder, page, cohort):
    theirs = wsitools.cox(getattr(STUDY, cohort.lower()), adjust=ADJUST, **COMMON).iloc[0]
    ours = table(folder, "cox", cohort).iloc[0]
    assert (ours["adjusted_p"], ours["ph_p"]) == (theirs["adjusted_p"], theirs["ph_p"])
    ratio, low, high = theirs[["adjusted_hazard_ratio", "adjusted_hr_low", "adjusted_hr_high"]]
    assert f"{ratio:.2f} ({low:.2f}–{high:.2f})" in page.text


def test_the_risk_groups_are_kms(folder):
    theirs = wsitools.km(STUDY.development, horizon="5y", **COMMON).iloc[1]
    ours = table(folder, "risk_groups", "Development").iloc[1]
    for column in ("patients", "events", "logrank_p", "rmst_difference"):
        assert ours[column] == theirs[column]


def test_the_baseline_table_counts_each_level_in_each_group(folder):
    patients = STUDY.validation.merge(STUDY.labels).query("group == 'high'")
    count = (patients["stage"] == "II").sum()
    rows = pd.read_csv(folder / "out" / "baseline.csv").set_index("level")
    assert rows["Validation: High risk"]["II"] == f"{count} ({count / len(patients):.0%})"


def test_a_wide_baseline_table_has_one_cohort_under_another(report):
    made = report(STUDY.development, STUDY.validation[:40], STUDY.validation[40:])
    rows = made.tables["baseline"].query("characteristic == 'Patients'")
    expected = [["Development", "160"], ["Validation 1", "40"], ["Validation 2", "40"]]
    assert rows[["cohort", "All"]].to_numpy().tolist() == expected


def test_a_hospitals_c_index_is_that_of_its_own_patients(folder):
    theirs = wsitools.evaluate(STUDY.development, where=["site=York"], bootstraps=0, **COMMON)
    ours = table(folder, "hospitals", "Development").set_index("hospital")
    assert ours["c_index"]["York"] == theirs["c_index"][0]


def test_median_follow_up_matches_r():
    # survfit(Surv(time, 1 - event) ~ 1, d)
    assert median_follow_up(Y) == 34


def test_the_clinical_baseline_is_what_the_method_clinical_gives(report):
    options = {"labels": TABLE, "time_unit": "months"}
    risks = wsitools.crossval(None, method="clinical", covariates=ADJUST, **options)
    scores = report(risks, adjust=ADJUST, **options).tables["discrimination"]["c_index"]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


def test_the_baseline_of_a_validation_cohort_learns_nothing_from_it(report):
    """A marker of death that only the validation cohort has must not help."""
    labels = STUDY.labels.assign(marker=-STUDY.labels["time"])
    labels.loc[labels["site"] != "Leeds", "marker"] *= -1
    made = report(STUDY.development, STUDY.validation, labels=labels, adjust=["marker"])
    scores = made.tables["discrimination"].set_index(["cohort", "method"])["c_index"]
    assert scores["Validation", "Clinical baseline"] < 0.1


def test_the_flow_counts_each_exclusion(report):
    labels, risks = STUDY.labels.astype({"time": object}), STUDY.validation.copy()
    labels.loc[[160, 161], "time"], labels.loc[162:164, "stage"] = None, None
    labels.loc[160:, "age"], risks.loc[165, "risk"] = 60, np.nan
    labels.loc[170:173, "age"] = 30
    made = report(risks, labels=labels.drop(239), adjust=["stage"], where=["age>=40"])
    assert made.tables["flow"][["step", "patients"]].to_numpy().tolist() == [
        ["listed", 240],
        ["excluded: no slide, or no risk", 160],
        ["in the risk table", 80],
        ["excluded: not in the clinical table", 1],
        ["excluded: not age>=40", 4],
        ["excluded: no time", 2],
        ["excluded: risk left empty", 1],
        ["analysed", 72],
        ["excluded: no stage recorded", 3],
        ["in the multivariable model", 69],
    ]


def test_patients_who_are_left_out_by_name_are_not_named(report):
    flow = report(STUDY.validation, where=["patient!=SECRET-0200"]).tables["flow"]
    assert "excluded: left out by name" in flow["step"].tolist() and "SECRET" not in str(flow)


def test_a_column_that_would_name_patients_is_refused(report):
    with pytest.raises(UsageError, match="would name them"):
        report(STUDY.validation, labels=STUDY.labels.assign(id=STUDY.labels["patient"]), by=["id"])


def test_users_text_stays_text(tmp_path):
    text = "=</text><script>$x$"
    labels = STUDY.labels.assign(**{text: np.where(STUDY.labels["age"] > 60, text, "b")})
    risks = STUDY.validation[["patient", "risk"]].assign(method=text)
    options = {"adjust": [text], "title": text, "bootstraps": 100, "output": tmp_path}
    page = Page(wsitools.report(risks, labels=labels, **options).html)
    assert "script" not in page.tags and page.text.count(text) > 5
    assert not re.search(r"(^|,)=", (tmp_path / "cox.csv").read_text(), re.MULTILINE)


def test_a_sound_study_has_no_flag(report):
    study = simulated_study(300, 300)
    assert report(study.development, study.validation, labels=study.labels).flags == []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"risk": lambda rows: -rows["risk"]}, "did better, not worse"),
        ({"risk": np.arange(80) % 7}, "does not rank patients clearly better than chance"),
        ({"risk": np.arange(80) % 7}, "not shown to add anything to age and stage"),
        ({"risk": np.arange(80) % 7}, "does worse than in the development cohort"),
        ({"group": np.where(np.arange(80) < 72, "high", "low")}, "puts 72 of 80 patients"),
        ({"survival_3y": lambda rows: rows["survival_3y"] ** 0.3}, "more events than predicted"),
        ({"survival_5y": lambda rows: rows["survival_5y"] ** 4}, "fewer events than predicted"),
        ({"method": "other"}, "methods of different names"),
    ],
)
def test_a_doubtful_validation_is_flagged_at_the_top(report, changes, words):
    made = report(STUDY.development, STUDY.validation.assign(**changes), adjust=ADJUST)
    assert flagged(made, words)
    assert made.html.index(words) < made.html.index('id="summary"')


def test_patients_in_two_cohorts_are_flagged(report):
    again = STUDY.development.drop(columns=["repeat", "fold"]).iloc[:9]
    assert flagged(report(STUDY.development, pd.concat([STUDY.validation, again])), "share 9")


def test_training_patients_are_refused(report):
    with pytest.raises(WsitoolsError, match="--allow-seen"):
        report(STUDY.validation.assign(seen=1))


def test_training_patients_never_pass_for_validation(report):
    made = report(STUDY.validation.assign(seen=1), allow_seen=True)
    assert flagged(made, "too good") and flagged(made, "no validation cohort")


def test_methods_of_the_same_patients_share_a_cohort(report):
    both = pd.concat([STUDY.validation.assign(method="clinical"), STUDY.validation])
    made = report(both)
    assert made.tables["discrimination"]["method"].tolist() == ["m", "clinical"]


def test_an_unknown_method_is_refused(report):
    with pytest.raises(UsageError, match="which have m"):
        report(STUDY.validation, method="x")


def test_cohorts_with_tables_of_their_own_may_share_a_numbering(report):
    names = {"patient": STUDY.labels["patient"][:80].tolist()}
    labels, risks = STUDY.labels[160:].assign(**names), STUDY.validation.assign(**names)
    made = report(STUDY.development, risks, labels=STUDY.labels[:160], validation_labels=labels)
    expected = report(STUDY.development, STUDY.validation)
    assert made.tables["cox"].equals(expected.tables["cox"]) and made.flags == expected.flags


def test_without_probabilities_the_page_says_how_to_get_them(report):
    made = report(STUDY.validation[["patient", "risk"]])
    assert "calibration" not in made.tables and "--at 3y,5y" in made.html


def test_the_methods_describe_and_cite_the_model(report):
    model = wsitools.load_model(STORED / "deepattnmisl.npz")
    text = Page(report(STUDY.validation, model=model).html).text
    for words in ("224 pixels at 0.5 µm/px", "14426721c0169a18", "24 patients", model.checksum):
        assert words in text
    assert "pools the clusters [1]" in text and re.search(r"References\s+Yao J", text)


def test_the_methods_name_a_models_teachers_and_strata(report):
    features, labels = two_cancers(60)
    prior = wsitools.train(features[40:], labels=labels)
    options = {"prior": prior, "auxiliary": "age", "strata": "cancer"}
    model = wsitools.train(features[:40], labels=labels.assign(age=range(60)), **options)
    text = Page(report(STUDY.validation, model=model).html).text
    for words in ("a model of 20 other patients", "the risk of age", "stratified by cancer"):
        assert words in text


def test_a_report_within_strata_gives_rs_figures(report):
    # concordance, survdiff and coxph, with strata(cancer)
    features, labels = two_cancers()
    made = report(features.rename(columns={"marker": "risk"}), labels=labels, strata="cancer")
    high = made.tables["risk_groups"].iloc[-1]
    found = made.tables["discrimination"]["c_index"][0], high["logrank_p"], high["hazard_ratio"]
    assert found == pytest.approx((0.699965, 3.26115e-14, 3.1094), rel=1e-5, abs=0)
    assert "stratified by cancer" in made.html


def test_a_validation_cohort_takes_the_strata_of_crossval(report):
    own = STUDY.development.merge(STUDY.labels[["patient", "stage"]], on="patient")
    development = own.rename(columns={"stage": "stratum"}).assign(strata="stage")
    unasked = report(development, STUDY.validation, adjust="age")
    asked = report(STUDY.development, STUDY.validation, adjust="age", strata="stage")
    assert unasked.tables["discrimination"].equals(asked.tables["discrimination"])


def test_a_cohort_that_lacks_the_strata_is_flagged(report):
    development = STUDY.development.assign(strata="cancer", stratum="a")
    assert flagged(report(development, STUDY.validation), "pools them in the validation cohort")


def test_another_models_risks_are_flagged(report):
    made = report(STUDY.validation, model=STORED / "deepattnmisl.npz")
    assert flagged(made, "not from the model that the methods describe")


def test_every_method_and_head_has_words_and_a_known_source():
    assert (references.METHODS.keys(), references.HEADS.keys()) == (METHODS.keys(), HEADS.keys())
    for phrase in (*references.METHODS.values(), *references.HEADS.values()):
        assert references.Citations()(phrase.source) == ("\xa0[1]" if phrase.source else "")


def test_a_second_report_leaves_no_file_of_the_first(report, tmp_path):
    report(STUDY.validation, output=tmp_path)
    report(STUDY.validation[["patient", "risk"]], output=tmp_path)
    assert (tmp_path / "cox.csv").exists() and not list(tmp_path.glob("calibration*"))


def test_somebody_elses_file_in_the_folder_is_kept(report, tmp_path):
    (tmp_path / "baseline.csv").write_text("mine")
    with pytest.raises(UsageError, match="not from an earlier report"):
        report(STUDY.validation, output=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_name_for_another_kind_of_file_is_refused(report, tmp_path):
    with pytest.raises(UsageError, match="a browser can print"):
        report(STUDY.validation, output=tmp_path / "report.pdf")
