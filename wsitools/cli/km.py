"""Compare risk groups by Kaplan-Meier and log-rank.

Prints a CSV row for each method and group. The output of crossval carries its outcomes; other
tables need --labels.

    median_survival  empty if not reached
    hazard_ratio     to the first group, with its 95% interval
    logrank_p        over all groups
    ph_p             the test of proportional hazards
    rmst             restricted mean survival up to the horizon, and its
                     difference from the first group's
    flags            why not to take the result at its word, such as
                     crossing curves; also printed as warnings

By default the groups are those of the column group, which the training median set. A patient
counts once, in the group that most repeats gave them. With --cut, risks from several folds
are first ranked within each. After crossval, p-values and intervals are corrected for the
dependence between folds, and uncorrected_p has the plain log-rank p-value.

With strata, the tests and hazard ratios compare patients within each; the curves, medians and
restricted means pool them.

--cut optimal takes the cut that best separates survival, with a tenth of the patients or more
on each side. logrank_p is then corrected for the search. The hazard ratio is still
optimistic: confirm it on other patients with --cut NUMBER.

Examples:
    wsitools km risks.csv --plot km.pdf --time-unit days --max-time 8y --title Validation
    wsitools km risks.csv --labels clinical.csv --cut tertiles --adjust age
    wsitools km feats.csv --labels clinical.csv --column max_tumor_area --cut optimal
"""

from wsitools.cli.command import RISKS, Command
from wsitools.evaluation.km import km

COMMAND = Command(km, __doc__, RISKS)
