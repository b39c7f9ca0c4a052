"""The methods paragraphs, written from the model and from what was computed."""

import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING

from wsitools import __version__
from wsitools.reporting.report.cohorts import DEVELOPMENT, TRAINING
from wsitools.reporting.report.references import HEADS, METHODS, Citations
from wsitools.reporting.report.results import Analysis, Results
from wsitools.reporting.report.vocabulary import Vocabulary, listed
from wsitools.survival.regression import FEWEST_EVENTS

if TYPE_CHECKING:
    from wsitools.models.model import Model

_LIBRARIES = ("NumPy", "SciPy", "scikit-survival", "Matplotlib")


def write_methods(
    results: Sequence[Results], analysis: Analysis, words: Vocabulary, model: "Model | None"
) -> tuple[dict[str, str], list[str]]:
    """Paragraphs by their heading, and the references that they cite by number."""
    cite = Citations()
    sentences = {
        "Model": _model(model, words, cite) if model else (),
        "Cohorts": _cohorts(results, words),
        "Statistics": _statistics(results, analysis, words, cite),
        "Software": _software(model),
    }
    paragraphs = {heading: " ".join(own) for heading, own in sentences.items()}
    return {heading: text for heading, text in paragraphs.items() if text}, cite.references


def _model(model: "Model", words: Vocabulary, cite: Citations) -> Iterator[str]:
    yield from _inputs(model, cite)
    method, head = METHODS[model.method], HEADS.get(model.head)
    fitted = f"{head.text}{cite(head.source)} on " if head else ""
    yield f"Each patient's risk came from {fitted}{method.text}{cite(method.source)}."
    yield from _additions(model)
    if model.covariate_columns:
        yield f"The model's clinical covariates were {listed(model.covariate_columns)}."
    if model.one_slide:
        yield "One slide was used for each patient."
    yield (
        f"The model was trained on {model.patients:,} patients with {model.events:,}"
        f" {words.events}; all scaling and tuning used those patients only."
    )
    if "calibrated_until" in model.describe():
        yield (
            "Risks were turned into survival probabilities by a Cox model of the training patients'"
            " out-of-fold risks, piecewise linear in the risk, with Breslow's baseline hazard."
        )


def _additions(model: "Model") -> Iterator[str]:
    if (networks := len(model.arrays.get("method.ensemble.weights", ()))) > 1:
        yield f"The risks of {networks} such networks were averaged."
    added = []
    if "method.ensemble.linear.weights" in model.arrays:
        added.append("ridge Cox regression on the mean feature")
    if model.prior:
        added.append(f"a model of {model.prior.patients:,} other patients")
    if "adapted" in model.options:
        added.append(
            "ridge Cox regression along the directions that mattered in that model's strata"
        )
    if columns := model.options.get("auxiliary"):
        added.append(f"a regression that learned from the features the risk of {listed(columns)}")
    if added:
        yield f"The final risk was a weighted sum of that risk and that of {listed(added)}."
    if strata := model.outcome.get("strata"):
        yield f"Training was stratified by {strata}."


def _inputs(model: "Model", cite: Citations) -> Iterator[str]:
    tile, embed, tissue = (model.recipe.get(stage, {}) for stage in ("tile", "embed", "tissuemap"))
    if "size" in tile and "mpp" in tile:
        sentence = f"Slides were cut into tiles of {tile['size']} pixels at {tile['mpp']:g} µm/px"
        if tile.get("min_tissue"):
            sentence += f", keeping those with at least {tile['min_tissue']:.0%} tissue"
        if tile.get("max_tiles"):
            sentence += f", and a random sample of at most {tile['max_tiles']:,} a slide"
        yield f"{sentence}."
    if tile.get("regions"):
        kept, lost = (listed(tile.get(name) or [""]) for name in ("region_class", "region_exclude"))
        yield (
            f"Only tiles inside annotated regions{kept and f' of class {kept}'} were used"
            f"{lost and f', less those of class {lost}'}."
        )
    if embed.get("stain") == "macenko":
        yield f"Stain was normalised by Macenko's method{cite('macenko')}."
    if model.width and "weights" in embed:
        yield (
            f"The encoder {embed['encoder']} (weights {embed['weights']}) gave each tile"
            f" {model.width:,} features."
        )
    elif model.width:
        encoder = f" with the encoder {embed['encoder']}" if "encoder" in embed else ""
        yield f"Each tile had {model.width:,} features, which other software extracted{encoder}."
    if "weights" in tissue:
        yield (
            f"The classifier {tissue['classifier']} (weights {tissue['weights']}) gave each tile a"
            " tissue class."
        )
    if model.columns:
        yield f"The input was a table of {len(model.columns):,} features."


def _cohorts(results: Sequence[Results], words: Vocabulary) -> Iterator[str]:
    if words.endpoint:
        yield f"The endpoint was {words.endpoint}."
    if (end := results[0].cohort.rows.labels.censor_at) is not None:
        yield f"Follow-up was censored at {words.time(end)}."
    for each in results:
        scores, found = each.evaluation.overall, each.cohort.predictions
        size = f"{scores.patients:,} patients with {scores.events:,} {words.events}"
        who = f"{each.cohort.phrase}, of {size}"
        if each.cohort.role == DEVELOPMENT:
            folds, repeats = len({fold.name for fold in found.folds}), len(found.repeats)
            yield (
                f"In {who}, risks came from {folds}-fold cross-validation by patient"
                f"{f', repeated {repeats} times' * (repeats > 1)}."
            )
        elif each.cohort.role == TRAINING:
            yield f"In {who}, the model scored patients that it was trained on."
        elif "seen" in each.cohort.rows.table.sheet or "fold" in each.cohort.rows.table.sheet:
            yield f"In {who}, risks came from a model that had seen none of these patients."
        else:
            yield f"In {who}, risks were taken as given."


def _statistics(
    results: Sequence[Results], analysis: Analysis, words: Vocabulary, cite: Citations
) -> Iterator[str]:
    yield f"Median follow-up was estimated by reverse Kaplan-Meier{cite('schemper')}."
    yield (
        f"Discrimination was measured by Harrell's C-index{cite('harrell')} and the time-dependent"
        f" AUC{cite('uno')}, with 95% intervals from {analysis.bootstraps:,} bootstrap resamples of"
        " the patients."
    )
    if analysis.adjust:
        yield (
            f"The clinical baseline was a Cox model of {listed(analysis.adjust)}, never fitted on a"
            " patient whom it scored, with missing values filled in from its training patients."
        )
    if any(each.absolute for each in results):
        yield (
            "Calibration was assessed in groups of predicted probability, and by observed over"
            f" expected {words.events}, the calibration slope and the Brier score{cite('graf')};"
            f" clinical usefulness, by decision curves{cite('vickers')}."
        )
    splits = dict.fromkeys(_split(each, analysis) for each in results)
    yield (
        f"Risk groups, {' or '.join(splits)}, were compared by Kaplan-Meier curves"
        f"{cite('kaplan')}, the log-rank test and restricted mean survival."
    )
    yield (
        f"Hazard ratios came from Cox regression{cite('cox')} with Efron's method for ties, for one"
        " standard deviation of the risk within each cohort, and proportional hazards were tested"
        f" on Schoenfeld residuals{cite('grambsch')}."
    )
    if analysis.adjust:
        yield (
            "The multivariable model used the patients who had all covariates, and the"
            " likelihood-ratio test assessed what the risk added to them."
        )
    for each in results:
        if strata := each.cohort.rows.strata:
            yield (
                f"In {each.cohort.phrase}, the C-index, AUC, log-rank test and Cox models were"
                f" stratified by {strata}; curves, restricted means and calibration were pooled."
            )
    if any(each.cox.subgroups for each in results):
        yield (
            f"Subgroups with at least {FEWEST_EVENTS} {words.events} were compared by a"
            " likelihood-ratio test of interaction."
        )
    if any(each.cohort.role == DEVELOPMENT for each in results):
        yield (
            "Cross-validated risks were ranked and standardised within folds, and their variances"
            " were inflated for the dependence between folds."
        )
    yield "P-values are two-sided, and not corrected for multiple comparisons."


def _split(results: Results, analysis: Analysis) -> str:
    grouping = results.comparison.grouping
    if grouping.by_training_median:
        return "split at the training patients' median risk"
    if grouping.cuts:
        return f"split at the cohort's {analysis.cut or 'median'}"
    return "as given in the risk table"


def _software(model: "Model | None") -> Iterator[str]:
    libraries = listed(f"{name} {version(name)}" for name in _LIBRARIES)
    yield f"The analysis used wsitools {__version__}, with Python {platform.python_version()},"
    yield f"{libraries}."
    if model:
        yield f"The model (checksum {model.checksum}) was trained with wsitools {model.version}."
