"""SLIDE BATCH_SIZE WORKERS plain|speedup. Prints the tile count and the seconds of inference.

These are the two steps of `wsinfer run`, which itself needs its online registry.
"""

import sys
import tempfile
import time
from pathlib import Path

from wsinfer.modellib.models import LocalModelTorchScript
from wsinfer.modellib.run_inference import run_inference
from wsinfer.patchlib import segment_and_patch_one_slide
from wsinfer_zoo.client import ModelConfiguration, TransformConfigurationItem

path, batch_size, workers, mode = sys.argv[1:5]
scaling = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
steps = {"Resize": {"size": 224}, "ToTensor": None, "Normalize": scaling}
config = ModelConfiguration(
    architecture="resnet50",
    num_classes=9,
    class_names=list("123456789"),
    patch_size_pixels=224,
    spacing_um_px=0.5,
    transform=[TransformConfigurationItem(name, arguments) for name, arguments in steps.items()],
)
model = LocalModelTorchScript(config=config, model_path=str(Path(path).with_name("resnet50.pt")))
with tempfile.TemporaryDirectory() as slides, tempfile.TemporaryDirectory() as results:
    Path(slides, "slide.svs").symlink_to(path)
    segment_and_patch_one_slide(Path(slides, "slide.svs"), results, 224, 0.5)
    start = time.perf_counter()
    run_inference(slides, results, model, int(batch_size), int(workers), mode == "speedup")
    rows = Path(results, "model-outputs-csv", "slide.csv").read_text().splitlines()
print(len(rows) - 1, time.perf_counter() - start)
