"""Sorts the patches of Kather et al. (2016) into the folders that train the built-in classifier.

python tests/bench/kather_patches.py OUT_DIR [DATA_DIR]
"""

import csv
import sys
import zipfile
from pathlib import Path

# These lists are model-labelled, from two to four patches of each region.
# Published as "complex stroma", and showing no tumour. Cellular stroma is learnt from these.
STROMA_REGIONS = """
    01_014 01_016 01_021 01_022 01_026 01_030 01_037 01_048 02_008 02_019 03_002 03_025
    04_028 05_009a 05_019 05_020 05_021 06_006 06_010 06_012 06_028 06_030 07_005
    07_012 07_017 07_027 08 08_005 08_006 08_009 09_015 09_016 09_030 10_003 10_004 10_005
    10_009 10_025 10_030
"""
# Published as "complex stroma", and mostly tumour cells.
TUMOUR_REGIONS = "02_006 06_024 07_004 07_011 07_013"
# Published as immune cells, but mostly other tissue. Trained on, they make stroma read as LYM.
SPARSE_LYMPHOCYTE_REGIONS = """
    02_012 03_032 05_004 05_022 05_023 05_028 09_005 09_007 09_008 09_019 09_020 09_021 10_011
"""


def sort_patches(data: Path, out: Path, with_sparse: bool = False) -> None:
    with (
        (data / "patches/kather2016.csv").open(newline="") as table,
        zipfile.ZipFile(data / "patches/kather2016.zip") as archive,
    ):
        for row in csv.DictReader(table):
            if row["class"] == "COMPLEX" and row["region"] in STROMA_REGIONS.split():
                row["class"] = "STR"
            if row["class"] == "COMPLEX" and row["region"] in TUMOUR_REGIONS.split():
                row["class"] = "TUM"
            sparse = row["class"] == "LYM" and row["region"] in SPARSE_LYMPHOCYTE_REGIONS.split()
            if row["class"] not in ("", "COMPLEX") and (with_sparse or not sparse):
                path = out / row["class"] / row["slide"] / Path(row["file"]).name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.read(row["file"]))


if __name__ == "__main__":
    sort_patches(Path(sys.argv[2] if sys.argv[2:] else "../shared/data"), Path(sys.argv[1]))
