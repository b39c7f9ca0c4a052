"""One read of a slide serves every network."""

from pathlib import Path

import numpy as np
import pytest

import wsitools
from wsitools.errors import UsageError
from wsitools.slides import reading
from wsitools.stages import network_stage
from wsitools.stages.pipeline import complete
from wsitools.stages.settings import Settings
from wsitools.stages.store import complete_into

BOTH = ["embed", "tissuemap"]
SETTINGS = Settings(encoder="tissue")


@pytest.mark.parametrize("stain", ["none", "macenko"])
def test_both_stages_at_once_write_the_file_of_one_after_the_other(scans, stain):
    settings, slide = Settings(encoder="tissue", stain=stain), scans / "a.svs"
    complete_into(Path("together.npz"), slide, BOTH, settings)
    for stage in BOTH:
        complete_into(Path("apart.npz"), slide, [stage], settings)
    assert Path("together.npz").read_bytes() == Path("apart.npz").read_bytes()


def test_both_stages_read_each_tile_once(scans, monkeypatch):
    table, read, read_squares = complete(scans / "a.svs", [], SETTINGS), [], reading.read_squares

    def counting(slide, corners, *more):
        read.append(len(corners))
        return read_squares(slide, corners, *more)

    monkeypatch.setattr(reading, "read_squares", counting)
    assert complete(table, BOTH, SETTINGS).stages == ["tile", *BOTH]
    assert read == [12]


def test_rows_do_not_depend_on_how_many_tiles_are_read_at_once(scans, monkeypatch):
    whole = complete(scans / "a.svs", BOTH, SETTINGS)
    monkeypatch.setattr(network_stage, "_TILES_READ_AT_ONCE", 5)
    pieces = complete(scans / "a.svs", BOTH, SETTINGS)
    for column in whole.arrays:
        np.testing.assert_array_equal(pieces[column], whole[column])


def test_embed_adds_tissue_classes_to_a_table_that_has_features(scans):
    complete_into(Path("a.npz"), scans / "a.svs", ["embed"], SETTINGS)
    table = wsitools.embed("a.npz", output="a.npz", tissuemap=True, min_focus=0.5)
    assert (table.stages, table.recipe["tissuemap"]["min_focus"]) == (["tile", *BOTH], 0.5)


def test_embed_refuses_a_classifier_that_it_would_not_run(scans):
    with pytest.raises(UsageError, match="add --tissuemap"):
        wsitools.embed(scans, classifier="builtin")
