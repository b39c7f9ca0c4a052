"""Every method on tile features, on three TCGA cohorts: the tables of man/methods.md.

    python -m tests.bench.study_cohorts WORK_DIR [DATA_DIR]

Prints Markdown tables. Finished runs are kept in WORK_DIR.
"""

import csv
import io
import sys
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from tests.bench.harness import SHARED, run_wsitools
from tests.bench.study_heads import timed_crossval
from tests.support.bag_cohorts import as_cohort, real_cohort, write_bags
from tests.support.held_out import held_out_c_index
from wsitools.models.selection import choose_method
from wsitools.survival.folds import assign_folds

COHORTS = {"COADREAD": "age,sex,stage", "KIRC": "age,sex,stage", "GBMLGG": "age,sex"}
"""With their covariates; GBMLGG has no stage."""
MAIN = ("deepattnmisl", "deepdismisl", "meanfeature")
BASELINES = ("abmil", "deepmisl", "mesonet", "meanpool", "maxpool")
REPEATS = 2
SEED = 2027
"""The defaults were chosen on seed 100."""


def read_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def interval(row, column="c_index", form=".3f"):
    value, low, high = (float(row[column + end]) for end in ("", "_low", "_high"))
    return f"{value:{form}} ({low:{form}} to {high:{form}})".replace("-", "−")


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


class Study:
    def __init__(self, work, data):
        self.work, self.data = work, data
        for cohort in COHORTS:
            with np.load(data / f"cohorts/{cohort}_bags.npz") as bags:
                write_bags(work / cohort, bags)

    def run(self, cohort, method, tag="", *options, labels=None):
        """The file of risks, and the CPU seconds that it took."""
        name = "-".join(filter(None, [cohort, method, tag]))
        labels = labels or self.data / f"cohorts/{cohort}_labels.csv"
        arguments = [self.work / cohort, "--labels", labels, "--method", method, "--seed", SEED]
        taken = timed_crossval(self.work, name, *arguments, *options)
        return self.work / f"{name}.risks.csv", taken

    def clinical(self, cohort, method, repeats):
        options = "--covariates", COHORTS[cohort], "--repeats", repeats
        return self.run(cohort, method, f"covariates{repeats}", *options)

    def all_methods(self):
        def row(method):
            runs = [
                self.clinical(c, method, REPEATS)
                if method == "clinical"
                else self.run(c, method, "", "--repeats", REPEATS)
                for c in COHORTS
            ]
            seconds = " / ".join(f"{taken:.0f}" for _, taken in runs)
            return [f"`{method}`", *(interval(evaluate(risks)[0]) for risks, _ in runs), seconds]

        print_table(["", *COHORTS, "CPU seconds"], map(row, ("clinical", *MAIN, *BASELINES)))

    def sites_held_out(self):
        def cell(cohort, method):
            risks, _ = self.run(cohort, method, "site", "--group-by", "site", "--repeats", REPEATS)
            return interval(evaluate(risks)[0])

        print_table(
            ["sites held out", *COHORTS], ([f"`{m}`", *(cell(c, m) for c in COHORTS)] for m in MAIN)
        )

    def beside_the_clinic(self):
        def cell(cohort, method):
            runs = [self.clinical(cohort, name, REPEATS)[0] for name in ("clinical", method)]
            return interval(evaluate(*runs)[1], "difference", "+.3f")

        print_table(
            ["gain over `clinical`", *COHORTS],
            ([f"`{m}`", *(cell(c, m) for c in COHORTS)] for m in MAIN),
        )

    def shuffled(self, methods, count):
        """In this process, which spares each run its start-up."""
        bags, outcomes = real_cohort(self.data, "KIRC")
        cohort, scores = as_cohort(bags), np.empty((count, len(methods)))
        for shuffle, column in np.ndindex(scores.shape):
            mixed = outcomes[np.random.default_rng([SEED, shuffle]).permutation(len(bags))]
            folds = assign_folds(list(bags), mixed.event, 5, SEED)
            chosen = choose_method(methods[column], {"seed": SEED})
            scores[shuffle, column] = held_out_c_index(cohort, mixed, chosen, folds)
        print_table(["", *methods], [[f"{count} shuffles", *(f"{c:.3f}" for c in scores.mean(0))]])

    def precision(self):
        def cell(cohort, method):
            files = [
                self.run(cohort, method, p, "--precision", p)[0] for p in ("float32", "bfloat16")
            ]
            exact, quick = (read_rows(path.read_text()) for path in files)
            folds = np.array([row["fold"] for row in exact])
            risks = np.array([[float(row["risk"]) for row in rows] for rows in (exact, quick)])
            least = min(spearmanr(*risks[:, folds == fold])[0] for fold in set(folds))
            return f"{least:.4f}, {float(evaluate(*files)[1]['difference']):+.4f}"

        header = ["bfloat16: least rank correlation in a fold, change in C-index", *COHORTS]
        print_table(header, ([f"`{m}`", *(cell(c, m) for c in COHORTS)] for m in MAIN[:2]))


def evaluate(*risks):
    return read_rows(run_wsitools("evaluate", *risks).decode())


if __name__ == "__main__":
    study = Study(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else SHARED)
    study.all_methods()
    study.sites_held_out()
    study.beside_the_clinic()
    study.precision()
    study.shuffled(MAIN, 10)
    study.shuffled(["meanfeature"], 100)
