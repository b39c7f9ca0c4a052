"""Give each patient a risk from a model that never saw them.

Trains as 'train' does, once without each fold, and prints patient, method, risk, group, repeat,
fold, time and event, for 'evaluate' and 'km'. The group is high or low by the median out-of-fold
risk of that fold's training patients. Risks of different folds are not on one scale; the survival
probabilities that --at adds are.

--method and --head take lists, with commas between. Several heads share each trained network, and
are named METHOD/HEAD; covariates follow, as +age. Folds split patients and balance the deaths.
They depend only on the seed and the patients, so separate runs compare.

Folds are fitted side by side, with the same results for any --jobs, and on a Dask cluster with
--scheduler. With -o FILE, a run that was killed or failed resumes when it is run again: its
finished folds wait in a hidden file beside FILE. A run that writes to a pipe, or through >, saves
nothing.

Examples:
    wsitools crossval bags/ --labels clinical.csv --method clinical,meanfeature --covariates age
    wsitools crossval feats.csv --labels clinical.csv --head ridge-cox,lasso-cox --folds 3
"""

from wsitools.cli.command import PATIENT_INPUTS, Command
from wsitools.models.crossval import crossval

COMMAND = Command(crossval, __doc__, PATIENT_INPUTS)
