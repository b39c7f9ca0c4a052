"""A transformer takes to bfloat16 by default, but never for a model that learnt from float32."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from tests.support.networks import timm_config
from wsitools.stages import embed
from wsitools.stages.pipeline import complete
from wsitools.stages.recipes import difference
from wsitools.stages.settings import Settings
from wsitools.vision.catalog import find_encoder
from wsitools.vision.devices import choose_precision


@pytest.fixture
def embedded(scans, monkeypatch):
    import timm

    if choose_precision(None, torch.device("cpu"), True) != torch.bfloat16:
        pytest.skip("needs a CPU with bfloat16")
    (folder := Path("vit")).mkdir()
    save_file(timm.create_model("test_vit").state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(timm_config("test_vit", 160)))
    monkeypatch.setattr(embed, "BFLOAT16_SAFE_TRANSFORMERS", {find_encoder("vit").digest})

    def run(like=None, **options):
        settings = Settings(encoder="vit", device="cpu", max_tiles=2, **options)
        settings = settings.following(like.recipe, {}) if like else settings
        return complete(scans / "a.svs", ["embed"], settings)

    return run


def same(one, other):
    return np.array_equal(one["features"], other["features"])


def test_the_default_is_bfloat16(embedded):
    assert same(embedded(), embedded(precision="bfloat16"))
    assert not same(embedded(), embedded(precision="float32"))


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_a_models_recipe_gives_the_features_that_it_learnt_from(embedded, precision):
    learnt = embedded(precision=precision)
    assert ("precision" in learnt.recipe["embed"]) == (precision == "auto")
    assert same(embedded(like=learnt), learnt)


def test_the_first_edition_keeps_float32(embedded):
    assert same(embedded(edition=1), embedded(edition=1, precision="float32"))


def test_tables_of_both_precisions_mix(embedded):
    recipes = embedded().recipe, embedded(precision="float32").recipe
    assert not difference(*recipes, ["embed"]) and not difference(*recipes[::-1], ["embed"])
