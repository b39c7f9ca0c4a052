"""Models and tables of wsitools 0.1 go on as they were. The figures here are what it gave."""

import io
import shutil
from pathlib import Path

import pytest

import wsitools
from tests.support.marked_slide import write_marked
from wsitools.errors import InputsFailed, WsitoolsError
from wsitools.files.tables import read_table, write_table
from wsitools.stages.areafeat import area_features
from wsitools.stages.editions import in_edition
from wsitools.stages.pipeline import complete
from wsitools.stages.settings import Settings, edition_of
from wsitools.stages.sources import Piped
from wsitools.stages.store import complete_into

FORMAT_1 = Path(__file__).parents[1] / "files" / "data" / "format-1"
OLD_RECIPE = read_table(FORMAT_1 / "table.npz").recipe
OLD_TILES = [[x, y] for y in range(5) for x in range(8) if x > 4 or (x < 4 and 0 < y < 4)]
OLD_AREAS = [12, 1, 0, 0.5, 3]
OLD_RISKS = {"areas": -0.294761, "meanfeature": -390.8325}
EXACT = Settings(encoder="tissue", precision="float32")


@pytest.fixture
def slide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_marked(tmp_path / "marked.tif")


@pytest.fixture
def old_folder(slide):
    Path("bags").mkdir()
    shutil.copy(FORMAT_1 / "table.npz", "bags/p0.npz")
    return Path("bags")


def cells(table):
    return (table["coords"] // 224).tolist()


def test_the_latest_edition_drops_the_pen_that_the_first_tiled(slide):
    assert cells(complete(slide, [], Settings(edition=1))) == OLD_TILES
    assert cells(complete(slide, [], Settings())) == [[x, y] for x, y in OLD_TILES if x < 4]


def test_a_table_passes_its_edition_on_to_later_stages(slide):
    table = complete(complete(slide, [], Settings(edition=1)), ["embed", "tissuemap"], EXACT)
    assert list(area_features(table).values()) == OLD_AREAS
    assert table.recipe == {stage: OLD_RECIPE[stage] for stage in ("tile", "embed", "tissuemap")}


def test_a_new_slide_joins_an_old_folder_in_its_edition(slide, old_folder):
    complete_into(old_folder / "marked.npz", slide, ["tissuemap"], EXACT)
    table = read_table(old_folder / "marked.npz")
    assert (cells(table), table.recipe["tissuemap"]) == (OLD_TILES, OLD_RECIPE["tissuemap"])


def test_a_piped_table_joins_an_old_folder_in_its_edition(slide, old_folder):
    write_table(stream := io.BytesIO(), complete(slide, [], Settings()))
    complete_into(old_folder / "marked.npz", Piped(stream.getvalue()), ["tile"], Settings())
    assert cells(read_table(old_folder / "marked.npz")) == OLD_TILES


def test_a_rerun_leaves_an_old_table_alone(slide):
    complete(slide, ["tissuemap"], Settings(edition=1)).save(path := Path("marked.npz"))
    before = path.stat().st_ino
    complete_into(path, slide, ["tissuemap"], Settings(classifier="builtin", force=True))
    assert path.stat().st_ino == before


def test_an_old_table_is_upgraded_only_by_force(slide):
    complete(slide, ["tissuemap"], Settings(edition=1)).save(path := Path("marked.npz"))
    with pytest.raises(WsitoolsError, match="--edition 1, not 2"):
        complete_into(path, path, ["tissuemap"], Settings(edition=2))
    complete_into(path, path, ["tissuemap"], Settings(edition=2, force=True))
    assert read_table(path).recipe == complete(slide, ["tissuemap"], Settings()).recipe


def test_a_table_is_made_again_with_the_other_editions_focus_check(slide):
    table = in_edition(complete(slide, ["tissuemap"], EXACT), 1, ["tissuemap"], EXACT)
    assert list(area_features(table).values()) == OLD_AREAS


def test_the_environment_sets_the_edition_of_a_whole_script(slide, monkeypatch):
    monkeypatch.setenv("WSITOOLS_EDITION", "1")
    assert edition_of(complete(slide, [], Settings.of({})).recipe) == 1


def test_a_slide_is_measured_in_the_edition_of_the_rows_before_it(slide, old_folder):
    areas = wsitools.areafeat([old_folder, slide], precision="float32")
    assert areas.iloc[1, 2:].tolist() == OLD_AREAS


@pytest.mark.parametrize("method", OLD_RISKS)
def test_an_old_model_gives_a_raw_slide_the_risk_that_it_gave(slide, method):
    risks = wsitools.predict(FORMAT_1 / f"{method}.npz", slide, precision="float32")
    assert risks["risk"].item() == pytest.approx(OLD_RISKS[method], rel=1e-3)


def test_an_old_model_gives_a_new_table_that_risk_too(slide):
    table = complete(slide, ["embed"], EXACT)
    risks = wsitools.predict(FORMAT_1 / "meanfeature.npz", table, precision="float32")
    assert risks["risk"].item() == pytest.approx(OLD_RISKS["meanfeature"], rel=1e-3)


def test_without_its_slide_a_new_table_is_refused_by_an_old_model(slide):
    table = complete(slide, [], Settings())
    slide.unlink()
    with pytest.raises(InputsFailed, match=r"--edition 2, not 1.*--slides"):
        wsitools.predict(FORMAT_1 / "areas.npz", table)


def test_a_folder_is_listed_once_for_all_its_new_slides(scans, monkeypatch):
    Path("bags").mkdir()
    shutil.copy(FORMAT_1 / "table.npz", "bags/p0.npz")
    listed, glob = [], Path.glob
    monkeypatch.setattr(Path, "glob", lambda path, *more: listed.append(path) or glob(path, *more))
    for name in "abc":
        complete_into(table := scans.parent / f"bags/{name}.npz", scans / f"{name}.svs", [], EXACT)
        assert edition_of(read_table(table).recipe) == 1
    assert len(listed) == 1


def test_a_folder_that_was_emptied_forgets_its_edition(slide, old_folder):
    complete_into(old_folder / "marked.npz", slide, ["tile"], EXACT)
    for path in old_folder.iterdir():
        path.unlink()
    complete_into(old_folder / "marked.npz", slide, ["tile"], EXACT)
    assert edition_of(read_table(old_folder / "marked.npz").recipe) == 2
