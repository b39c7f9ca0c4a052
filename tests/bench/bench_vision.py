"""Embedding once the network is loaded, and Macenko. Its baseline needs torchstain installed."""

import json
from importlib.util import find_spec

import numpy as np
import openslide
import timm
import torch
from safetensors.torch import load_file, save_file

from tests.bench.bench_reading import read_region
from tests.bench.harness import Row, seconds
from tests.bench.large_slides import large_slide
from wsitools.stages.pipeline import complete
from wsitools.stages.pixels import read_tiles
from wsitools.stages.settings import Settings
from wsitools.stages.tile import tile_slide
from wsitools.threads import usable_cores
from wsitools.vision.catalog import find_encoder
from wsitools.vision.design import IMAGENET_MEAN, IMAGENET_STD
from wsitools.vision.devices import use_threads
from wsitools.vision.inference import prepare_inference
from wsitools.vision.preprocessing import apply_stain, estimate_macenko

STAINED_TILES = 2000


def table_of(work, across, down):
    return tile_slide(large_slide(work, 0.25, across, down), Settings(min_tissue=0))


def timed_embed(work, table, **settings):
    complete(table_of(work, 16, 1), ["embed"], Settings(**settings))  # loads the network
    done = []
    taken = seconds(lambda: done.append(complete(table, ["embed"], Settings(**settings))))
    return taken, done[0]["features"]


def plain_timm(encoder):
    file = find_encoder(encoder)
    model = timm.create_model(file.design.architecture, num_classes=0).eval()
    model.load_state_dict(load_file(file.path), strict=False)
    return model


def scaled(tiles):
    mean, std = (torch.tensor(row, device=tiles.device) for row in (IMAGENET_MEAN, IMAGENET_STD))
    return ((tiles / 255 - mean) / std).permute(0, 3, 1, 2)


def least_cosine(features, exact):
    return torch.cosine_similarity(torch.tensor(features[: len(exact)]), exact).min()


def cpu_rows(work):
    table = table_of(work, 32, 8 * usable_cores())
    tiles = np.concatenate(list(read_tiles(table, None, Settings())))
    use_threads(usable_cores())
    model, exact = plain_timm("resnet50"), []
    with torch.inference_mode():
        batches = [scaled(batch).contiguous() for batch in torch.tensor(tiles[:128]).split(32)]
        model(batches[0][:2])
        usual = seconds(lambda: exact.extend(map(model, batches))) * len(table) / 128
    for precision in ("float32", "auto"):
        taken, features = timed_embed(work, table, device="cpu", precision=precision)
        network = prepare_inference(find_encoder("resnet50"), "cpu", precision)
        parts = np.split(tiles, len(tiles) // network.batch_size)
        list(network.run(parts[:8]))
        bare = seconds(lambda: list(network.run(parts)))  # noqa: B023
        name = f"embed {len(table)} tiles at 40×, ResNet-50, CPU, --precision {precision}"
        rate = f"{len(table) / taken:.0f} tiles/s"
        yield Row(name, taken, "our network alone, tiles in memory", bare, "0.9×", rate)
        cosine = f"least cosine {least_cosine(features, torch.cat(exact)):.5f}"
        yield Row(name, taken, "timm alone, batch 32, timed on 128", usual, "", cosine)
    yield stain_row(tiles, taken * STAINED_TILES / len(table))


def stain_row(tiles, embedding):
    name = f"Macenko, {STAINED_TILES:,} tiles, one thread"
    use_threads(1)

    def ours():
        matrix = torch.tensor(estimate_macenko(tiles[:128]).matrix, dtype=torch.float32)
        for start in range(0, STAINED_TILES, 2):
            apply_stain(torch.from_numpy(tiles[start % len(tiles) :][:2]).float(), matrix)

    taken = seconds(ours)
    share = f"{taken / usable_cores() / embedding:.1%} of embed"
    if not find_spec("torchstain"):
        return Row(name, taken, note=share)
    import torchstain

    normaliser = torchstain.normalizers.MacenkoNormalizer(backend="torch")
    images = torch.tensor(tiles[:100]).permute(0, 3, 1, 2).float()
    theirs = seconds(lambda: [normaliser.normalize(image, stains=False) for image in images])
    against = "torchstain per tile, timed on 100"
    return Row(name, taken, against, theirs * STAINED_TILES / 100, "10×, under 10% of embed", share)


class OpenSlideTiles(torch.utils.data.Dataset):
    def __init__(self, table):
        self.path, self.corners = table.slide.path, table["coords"].tolist()
        self.extent = round(table.extent)
        self.slide = None

    def __len__(self):
        return len(self.corners)

    def __getitem__(self, row):
        self.slide = self.slide or openslide.OpenSlide(self.path)
        return read_region(self.slide, self.corners[row], self.extent).copy()


def saved_vit_large(work):
    """Untrained, since speed does not depend on the weights."""
    folder = work / "vit-large"
    folder.mkdir(exist_ok=True)
    model = timm.create_model("vit_large_patch16_224", num_classes=0)
    save_file(model.state_dict(), folder / "model.safetensors")
    config = {"input_size": [3, 224, 224], "mean": IMAGENET_MEAN, "std": IMAGENET_STD}
    config["architecture"] = "vit_large_patch16_224"
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def gpu_row(work, label, target):
    name = f"embed 20,736 tiles at 40×, {label}, GPU"
    against = "OpenSlide in a 16-worker DataLoader, timm in float16"
    if not torch.cuda.is_available():
        return Row(name, None, against, None, target)
    encoder = "resnet50" if label == "ResNet-50" else saved_vit_large(work)
    table = table_of(work, 144, 144)
    taken, features = timed_embed(work, table, encoder=encoder, device="cuda")
    model = plain_timm(encoder).cuda()
    with torch.inference_mode():
        first = torch.tensor(next(read_tiles(table, np.arange(128), Settings(), 128))).cuda()
        cosine = least_cosine(features, model(scaled(first)).cpu())
        loader = torch.utils.data.DataLoader(
            OpenSlideTiles(table), 128, num_workers=16, pin_memory=True
        )
        with torch.autocast("cuda"):
            model(scaled(first))
            theirs = seconds(lambda: [model(scaled(batch.cuda())).cpu() for batch in loader])
    note = f"{torch.cuda.get_device_name()}, {len(table) / taken:,.0f} tiles/s"
    return Row(name, taken, against, theirs, target, f"{note}, least cosine {cosine:.5f}")


def rows(work):
    yield from cpu_rows(work)
    yield gpu_row(work, "ResNet-50", "4×, 8,000 tiles/s")
    yield gpu_row(work, "ViT-L", "2×")
