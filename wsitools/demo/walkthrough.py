"""The demo: a synthetic cohort in a folder, and the commands that are run on it."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import cv2

from wsitools import progress
from wsitools.demo.cohort import SyntheticPatient, synthetic_cohort
from wsitools.demo.slides import draw_tissue, write_svs
from wsitools.demo.textures import TISSUES
from wsitools.errors import UsageError, WsitoolsError
from wsitools.files.output import Rows

PATIENTS = 36
# Columns and rows of tiles. Most slides are small, to be quick; the new patient's is large.
_SMALL, _LARGE, _LARGE_EVERY = (8, 5), (20, 13), 10
_PATCHES_A_CLASS = 6

_SCRIPT_START = """\
#!/usr/bin/env bash
# The commands of 'wsitools demo'. Its slides and survival times are synthetic.
# For a study of your own, put your scans in slides/ and your follow-up in clinical.csv.
set -euo pipefail
cd "$(dirname "$0")"
mkdir -p figures
"""
_STEPS = {
    "From slides to tile features, tissue classes and area features.": [
        "wsitools embed slides/ --encoder tissue --tissuemap -o bags/ > /dev/null",
        "wsitools areafeat bags/ -o feats.csv",
        "head -n 4 feats.csv",
    ],
    "Compare both networks and the area features, by cross-validation.": [
        "wsitools crossval bags/ --labels clinical.csv --at 24"
        " --method deepattnmisl,deepdismisl,areas -o risks.csv",
        "wsitools evaluate risks.csv --plot figures/methods.png | cut -d, -f1-6",
        "wsitools km risks.csv --time-unit months --plot figures/km.png | cut -d, -f1-6,9",
    ],
    "Train DeepDisMISL on everyone, and see what its tile scores mean.": [
        "wsitools train bags/ --labels clinical.csv --method deepdismisl -o deepdismisl.npz",
        "wsitools predict deepdismisl.npz bags/ --tiles scores/ > /dev/null",
        "wsitools plot scores/ --show percentiles -o figures/percentiles.png",
    ],
    "Train DeepAttnMISL, give a new patient a risk, and see where it looked.": [
        "wsitools train bags/ --labels clinical.csv --method deepattnmisl -o model.npz",
        "wsitools tissuemap new/synthetic.svs | wsitools predict model.npz --tiles new/",
        "wsitools plot new/synthetic.npz --show slide,tissue,areas,score -o figures/heatmap.png",
        "wsitools plot new/synthetic.npz --show cluster --gallery -o figures/gallery.png",
    ],
    "Put DeepAttnMISL's results on one page, beside a clinical baseline.": [
        "wsitools report risks.csv --labels clinical.csv --time-unit months --adjust age,stage"
        " --model model.npz --title 'A synthetic study' -o report.html",
    ],
}


def run_demo(folder: Path, seed: int = 0) -> Iterator[str]:
    """Yields a line that announces each step, and then takes the step."""
    cohort = synthetic_cohort(PATIENTS, seed)
    _start_folder(folder, {"run.sh": _script(), "clinical.csv": _clinical_table(cohort)})
    yield f"# Drawing {PATIENTS} synthetic slides, with simulated survival, in {folder}"
    _draw(folder, cohort, SyntheticPatient("synthetic", 0.6, seed))
    for purpose, commands in _STEPS.items():
        yield f"\n# {purpose}"
        for command in commands:
            yield f"$ {command}"
            _run_in_bash(command, folder)
    figures, script = folder / "figures", folder / "run.sh"
    yield f"\n# Done. The figures are in {figures}; the commands, in {script}."
    yield f"# Open {folder / 'report.html'} in a browser."


def _script() -> bytes:
    steps = (f"\n# {purpose}\n" + "\n".join(lines) + "\n" for purpose, lines in _STEPS.items())
    return (_SCRIPT_START + "".join(steps)).encode()


def _clinical_table(cohort: list[SyntheticPatient]) -> bytes:
    rows, stream = [patient.clinical_row() for patient in cohort], BytesIO()
    Rows(list(rows[0]), stream).add(*(list(row.values()) for row in rows))
    return stream.getvalue()


def _start_folder(folder: Path, files: dict[str, bytes]) -> None:
    """An earlier demo may be run over, unless someone has made it their own."""
    untouched = all(
        (folder / name).is_file() and (folder / name).read_bytes() == content
        for name, content in files.items()
    )
    if folder.is_file():
        raise UsageError(f"{folder} is a file; name a new folder")
    if folder.is_dir() and any(folder.iterdir()) and not untouched:
        raise WsitoolsError(f"{folder} is not empty, and is left as it is; name a new folder")
    for name in ("slides", "new", "figures", *(f"patches/{tissue}" for tissue in TISSUES)):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    (folder / "run.sh").chmod(0o755)


def _draw(folder: Path, cohort: list[SyntheticPatient], new: SyntheticPatient) -> None:
    with progress.task("slides", len(cohort) + 1) as advance:
        for number, patient in enumerate(cohort, 1):
            tiles = _SMALL if number % _LARGE_EVERY else _LARGE
            write_svs(folder / "slides" / f"{patient.name}.svs", patient.section(*tiles), 0.5)
            advance()
        write_svs(folder / "new" / f"{new.name}.svs", new.section(*_LARGE), 0.5)
    for tissue in TISSUES:
        for number in range(_PATCHES_A_CLASS):
            _, png = cv2.imencode(".png", draw_tissue([[tissue]], seed=number)[..., ::-1])
            (folder / "patches" / tissue / f"synthetic-{number}.png").write_bytes(png.tobytes())


def _run_in_bash(command: str, folder: Path) -> None:
    # This very installation, which may not be on the PATH.
    program = shlex.join([sys.executable, "-Pm", "wsitools"])
    script = f'set -o pipefail; wsitools() {{ {program} "$@"; }}; {command}'
    # A lab's own classifier might need the network, and would misread cartoons.
    environment = os.environ | {"WSITOOLS_CLASSIFIER": ""}
    if subprocess.run(["bash", "-c", script], cwd=folder, env=environment).returncode:
        raise WsitoolsError("the last command failed; fix the cause above and run the demo again")
