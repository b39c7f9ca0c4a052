import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.bench.shifts import SHIFTS
from wsitools.errors import UsageError, WsitoolsError
from wsitools.vision.blueprint import Blueprint
from wsitools.vision.catalog import BUILTIN_PATH, find_classifier, find_encoder
from wsitools.vision.devices import choose_device, choose_precision, use_threads
from wsitools.vision.fusion import fuse
from wsitools.vision.inference import Network
from wsitools.vision.model import Model

CPU = torch.device("cpu")


def outputs(network, *batches):
    return np.concatenate(list(network.run(batches)))


def cosines(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def test_builtin_is_small_and_needs_no_timm():
    assert BUILTIN_PATH.stat().st_size < 12e6
    script = """if True:
        import sys
        from wsitools.vision.catalog import find_classifier
        builtin = find_classifier("builtin")
        assert builtin.weights and "torch" not in sys.modules
        assert builtin.load("cpu").width == 9
        assert not {"timm", "torchvision", "huggingface_hub"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_tile_depends_on_no_other_nor_on_threads(precision, tiles):
    network = find_encoder("tissue").load("cpu", precision)
    together = outputs(network, np.concatenate([tiles, tiles]))[5:]
    assert together.shape == (5, 256)
    threads = torch.get_num_threads()
    use_threads(3)
    try:
        apart = outputs(network, *tiles[:, None], tiles[:0])
        assert torch.get_num_threads() == 3
    finally:
        use_threads(threads)
    np.testing.assert_array_equal(together, apart)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_default_precision_agrees_with_float32(device, tiles):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    encoder = find_encoder("tissue")
    exact = outputs(encoder.load("cpu", "float32"), tiles)
    assert cosines(outputs(encoder.load(device), *tiles[:, None]), exact).min() > 0.999


def test_builtin_knows_glass_of_any_shade():
    classifier = find_classifier("builtin")
    glass = np.stack([np.full((224, 224, 3), shade, np.uint8) for shade in (215, 235, 255)])
    probabilities = outputs(classifier.load("cpu"), glass)
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    assert {classifier.classes[label] for label in probabilities.argmax(1)} == {"BACK"}


def test_builtin_labels_hold_under_stain_shift(shared):
    from PIL import Image

    image = np.array(Image.open(shared / "images/digestpath_3.jpg").crop((1500, 2000, 1724, 4240)))
    network = find_classifier("builtin").load("cpu")
    labels = [outputs(network, shift(image).reshape(-1, 224, 224, 3)) for shift in SHIFTS.values()]
    labels = np.argmax(labels, 2)
    assert (labels == labels[0]).mean() >= 0.85


class Cramped(torch.nn.Module):
    def __init__(self, room):
        super().__init__()
        self.room = room

    def forward(self, pixels):
        if len(pixels) > self.room:
            raise torch.OutOfMemoryError
        return pixels.mean((2, 3))


def test_lack_of_memory_lowers_the_batch_size():
    tiles = np.random.default_rng(0).integers(0, 256, (21, 32, 32, 3), np.uint8)
    trunk = Cramped(5)
    network = Network(Model(trunk), Blueprint("cramped", 32, mean=[0] * 3, std=[1] * 3), "cpu")
    np.testing.assert_allclose(outputs(network, tiles), tiles.mean((1, 2)) / 255, atol=1e-5)
    assert network.batch_size == 5
    trunk.room = 0
    with pytest.raises(WsitoolsError, match="does not fit"):
        outputs(network, tiles)


def test_output_must_be_finite(tiles):
    model = Model(Cramped(99))
    model.head = torch.nn.Linear(3, 1)
    torch.nn.init.constant_(model.head.bias, np.inf)
    with pytest.raises(WsitoolsError, match="not finite"):
        outputs(Network(model, Blueprint("overflowing"), "cpu"), tiles)


@pytest.mark.parametrize("architecture", ["resnet10t", "test_efficientnet"])
def test_every_batch_norm_is_folded(architecture, timm_model):
    fused = fuse(timm_model(architecture), CPU, torch.float32)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in fused.modules())
    assert "batch_norm" not in fused.code


def test_a_convolution_with_two_readers_is_not_folded():
    class Forked(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4)
            self.norm.running_mean += 1

        def forward(self, x):
            x = self.conv(x)
            return self.norm(x) + x

    model, pixels = Forked().eval().requires_grad_(False), torch.rand(2, 3, 8, 8)
    expected = model(pixels)
    torch.testing.assert_close(fuse(model, CPU, torch.float32)(pixels), expected)


def test_devices_and_precisions():
    assert choose_precision(None, CPU, tolerant=False) == torch.float32
    assert choose_precision("auto", torch.device("cuda"), tolerant=False) == torch.float16
    with pytest.raises(UsageError, match="no device 'cuda:99'"):
        choose_device("cuda:99")


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("architecture", ["test_vit", "test_efficientnet"])
def test_half_precision_runs_any_network(architecture, precision, timm_model, tiles):
    def features(precision):
        model = Model(timm_model(architecture, num_classes=0))
        return outputs(Network(model, Blueprint(architecture, 160), "cpu", precision), tiles)

    assert cosines(features(precision), features("float32")).min() > 0.999
