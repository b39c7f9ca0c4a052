import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

import wsitools
from tests.support import vendor_slides as vendor
from wsitools.demo.slides import draw_tissue, write_slide
from wsitools.files.tables import read_table
from wsitools.slides import identity
from wsitools.slides.identity import same_slide, short_identity, slide_identity
from wsitools.stages.pipeline import complete
from wsitools.stages.settings import Settings
from wsitools.stages.store import complete_into


def with_white_margins(path, tissue, corner=(448, 448), tile=None):
    rgb = np.full((1792, 1792, 3), 255, np.uint8)
    rgb[corner[0] :, corner[1] :][:224, :224] = draw_tissue([[tissue]])
    tags = {"resolution": (2e4, 2e4), "resolutionunit": "centimeter"}
    tifffile.imwrite(path, rgb, tile=tile, **tags)
    return path


def first_releases_identity(path):
    content = path.read_bytes()
    ends = hashlib.sha256(content[: 256 << 10] + content[-(256 << 10) :])
    return f"{len(content)}-{ends.hexdigest()[:24]}"


def as_first_release(table):
    slide = replace(table.slide, identity=short_identity(table.identity))
    return replace(table, slide=slide)


@pytest.mark.parametrize("tile", [None, (256, 256)])
@pytest.mark.parametrize("corner", [(448, 0), (700, 900), (1200, 1500)])
def test_uncompressed_slides_that_differ_only_in_the_middle(corner, tile, tmp_path):
    one, other = (
        with_white_margins(tmp_path / f"{t}.tif", t, corner, tile) for t in ("TUM", "STR")
    )
    assert first_releases_identity(one) == first_releases_identity(other)
    assert not same_slide(slide_identity(one), slide_identity(other))


def test_a_copy_is_the_same_slide(tmp_path):
    one = with_white_margins(tmp_path / "a.tif", "TUM")
    assert slide_identity(one) == slide_identity(shutil.copy(one, tmp_path / "b.tif"))


def test_a_replaced_slide_is_done_again(tmp_path):
    for corner in [(448, 448), (896, 672)]:
        slide = with_white_margins(tmp_path / "a.tif", "TUM", corner)
        complete_into(table := tmp_path / "a.npz", slide, ["tile"], Settings())
        assert read_table(table)["coords"].tolist() == [list(corner[::-1])]


def test_a_mirax_slide_is_known_by_its_data(tmp_path):
    (slide := tmp_path / "a.mrxs").write_bytes(b"preview")
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "Data0001.dat").write_bytes(b"one scan")
    before = slide_identity(slide)
    (tmp_path / "a" / "Data0001.dat").write_bytes(b"the next")
    assert not same_slide(before, slide_identity(slide))


def test_a_series_is_one_slide_by_its_folder_or_any_file(tmp_path):
    files = vendor.write_dicom(tmp_path / "a", draw_tissue([["TUM"]]))
    assert all(same_slide(slide_identity(tmp_path / "a"), slide_identity(file)) for file in files)


def test_a_series_is_known_by_the_levels_that_were_not_named(tmp_path):
    files = vendor.write_dicom(tmp_path, draw_tissue([["TUM"]]))
    before = slide_identity(files[2])
    vendor.write_dicom(tmp_path, draw_tissue([["STR"]]), levels=1)
    assert not same_slide(before, slide_identity(files[2]))


def test_a_slide_is_hashed_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    slide = write_slide(Path("a.svs"), [["TUM"]])
    identity._identity.cache_clear()
    complete(slide, ["embed", "tissuemap"], Settings(encoder="tissue"))
    assert identity._identity.cache_info().misses == 1


def test_the_short_identity_is_what_the_first_release_stored(tmp_path):
    slide = with_white_margins(tmp_path / "a.tif", "TUM")
    assert short_identity(slide_identity(slide)) == first_releases_identity(slide)


def test_a_rerun_skips_the_first_releases_table(tmp_path):
    slide = write_slide(tmp_path / "a.svs", [["TUM"]])
    as_first_release(complete(slide, [], Settings())).save(path := tmp_path / "a.npz")
    before = path.read_bytes()
    complete_into(path, slide, ["tile"], Settings())
    assert path.read_bytes() == before


def test_the_first_releases_table_finds_its_pixels(tmp_path):
    table = as_first_release(complete(write_slide(tmp_path / "a.svs", [["TUM"]]), [], Settings()))
    assert len(complete(table, ["tissuemap"], Settings())["tissue"]) == 1


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Thirteen tables, of which the last has the first's ends; and the clinical table of twelve."""
    slide = with_white_margins(tmp_path_factory.mktemp("cohort") / "a.tif", "TUM")
    table, rng = complete(slide, ["embed"], Settings(encoder="tissue")), np.random.default_rng(0)
    tables = []
    for number in range(13):
        record = replace(table.slide, identity=f"9-{number % 12:024}-{number:024}")
        arrays = {"coords": table["coords"], "features": rng.random((1, 4), np.float32)}
        tables.append(replace(table, name=f"p{number}", slide=record, arrays=arrays))
    names = [table.name for table in tables[:12]]
    return tables, pd.DataFrame({"patient": names, "time": range(1, 13), "event": 1})


def seen(cohort, trained_on, table):
    model = wsitools.train(trained_on, labels=cohort[1], method="meanfeature", head="ridge-cox")
    return wsitools.predict(model, replace(table, name="renamed"))["seen"].item()


@pytest.mark.parametrize("trained_by", [as_first_release, replace])
@pytest.mark.parametrize("scored_by", [as_first_release, replace])
def test_a_training_slide_is_seen_whichever_release_made_the_tables(trained_by, scored_by, cohort):
    assert seen(cohort, list(map(trained_by, cohort[0][:12])), scored_by(cohort[0][0]))


def test_a_slide_that_shares_only_its_ends_with_a_training_slide_is_not_seen(cohort):
    assert not seen(cohort, cohort[0][:12], cohort[0][12])
