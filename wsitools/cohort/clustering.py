"""The public function `cluster`, which takes all of a patient's slides together."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from wsitools.cohort.patients import PATIENTS, read_patients
from wsitools.errors import Failures, OnFailure
from wsitools.files.names import default_patient
from wsitools.files.output import Output, output_folder
from wsitools.files.sheets import SheetSource
from wsitools.files.tables import TileTable
from wsitools.options import takes
from wsitools.stages.batch import BatchRunner, OnWritten
from wsitools.stages.cluster import ALGORITHM, DEFAULT_CLUSTERING, K, with_clusters
from wsitools.stages.commands import TABLE_OUTPUT, into_file, into_folder, one_table, table_file
from wsitools.stages.pipeline import complete
from wsitools.stages.settings import EMBED_OPTIONS, RUN_OPTIONS, TILE_OPTIONS, Settings
from wsitools.stages.sources import Inputs, Source, is_one_input, load
from wsitools.stages.store import save
from wsitools.stages.workers import Work


@takes(*TABLE_OUTPUT, K, ALGORITHM, PATIENTS, *EMBED_OPTIONS, *TILE_OPTIONS, *RUN_OPTIONS)
def cluster(
    inputs: Inputs,
    *,
    output: Output = None,
    patients: "SheetSource | None" = None,
    on_written: OnWritten = None,
    on_failure: OnFailure = None,
    **options: Any,
) -> Any:
    """Group each patient's tiles into phenotypes, embedding them first if need be.

    Parameters
    ----------
    inputs, output, on_written : as for `tile`
        All of a patient's slides among the inputs are clustered together.
    patients : str, Path or DataFrame, optional
        Has the columns slide and patient. Otherwise a slide's patient comes from its TCGA
        barcode, or is the slide's name.

    Returns
    -------
    TileTable, or list
        As for `tile`, with ``cluster``: numbers within the patient, from 0, the largest first.

    References
    ----------
    .. [1] Yao et al., "Whole slide images based cancer survival prediction using attention guided
           deep multiple instance learning networks", Medical Image Analysis, 2020.
    """
    failures, settings = Failures(on_failure), Settings.of(options)
    batch = BatchRunner(inputs, failures, options)
    given = {name: options[name] for name in DEFAULT_CLUSTERING if name in options}
    patient_of = default_patient if patients is None else read_patients(patients).patient_of
    folder = output_folder(output)
    if folder is None and (output is not None or is_one_input(inputs)):
        work = partial(_cluster_one, file=table_file(output), given=given, settings=settings)
        return failures.finish(one_table(batch, work, output))

    embed: Work = partial(complete, stages=["embed"], settings=settings)
    if folder:
        embed = partial(into_folder, folder=folder, stages=["embed"], settings=settings)
    by_patient = defaultdict(list)
    for made in dict.fromkeys(made for _, made in batch.results(embed, folder)):
        by_patient[patient_of(made.stem if folder else made.name)].append(made)
    results: list[Any] = []
    for patient, theirs in by_patient.items():
        with failures.catching(patient):
            results += _clustered(theirs, given, settings.force, on_written)
    return failures.finish(results)


def _cluster_one(
    source: Source, file: Path | None, given: Mapping[str, Any], settings: Settings
) -> Any:
    made = into_file(source, file, ["embed"], settings)
    return _clustered([made], given, settings.force, None)[0]


def _clustered(
    made: list[Any], given: Mapping[str, Any], force: bool, on_written: OnWritten
) -> list[Any]:
    """One patient's tables, clustered; or their paths, whose files are brought up to date."""
    tables = with_clusters([load(each) for each in made], given, force)  # type: ignore[misc]
    if isinstance(made[0], TileTable):
        return tables or made
    for table, path in zip(tables or (), made, strict=False):
        save(table, path, ["cluster"], force)
    for path in made if on_written else ():
        on_written(path)  # type: ignore[misc]
    return made
