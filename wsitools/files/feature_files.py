"""Other programs' feature files: `.h5` from TRIDENT, CLAM and STAMP, and `.pt` tensors."""

import warnings
from pathlib import Path

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.files.names import slide_name
from wsitools.files.npz import MAX_INFLATED_BYTES
from wsitools.files.tables import TileTable


def read_feature_file(path: Path) -> TileTable:
    return _read_tensor(path) if path.suffix.lower() == ".pt" else _read_hdf5(path)


def _read_hdf5(path: Path) -> TileTable:
    import h5py

    with path.open("rb") as stream:
        try:
            with h5py.File(stream) as file:
                stamp = "feats" in file
                if not stamp and "features" not in file:
                    raise WsitoolsError(
                        "has no 'features' or 'feats'; give the file of features, not of patches"
                    )
                found = {"features": file["feats" if stamp else "features"]}
                if "coords" in file:
                    # STAMP's are in µm, and so are not what `coords` means in a tile table.
                    found["coords_um" if stamp else "coords"] = file["coords"]
                if sum(dataset.nbytes for dataset in found.values()) > MAX_INFLATED_BYTES:
                    raise WsitoolsError(
                        f"holds over {MAX_INFLATED_BYTES >> 30} GiB of features; sample its tiles"
                    )
                arrays = {name: np.asarray(dataset[()]) for name, dataset in found.items()}
                encoder = file.attrs.get("extractor", found["features"].attrs.get("encoder"))
        except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError) as error:
            raise WsitoolsError(
                "damaged, cut short or not an HDF5 file of features; copy or make it again"
            ) from error
    recipe = {"embed": {"encoder": encoder}} if isinstance(encoder, str) else {}
    return TileTable(slide_name(path), arrays, recipe=recipe)


def _read_tensor(path: Path) -> TileTable:
    import torch

    # TRIDENT saves a NumPy array. These build one of floats, and can run nothing.
    array_parts: list = [np.empty(0).__reduce__()[0], np.ndarray, np.dtype]
    array_parts += [(array_parts[0], "numpy.core.multiarray._reconstruct")]
    array_parts += [np.dtypes.Float16DType, np.dtypes.Float32DType, np.dtypes.Float64DType]
    with (
        path.open("rb") as stream,
        torch.serialization.safe_globals(array_parts),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            features = torch.load(stream, map_location="cpu", weights_only=True)
            if isinstance(features, torch.Tensor):
                features = features.detach()
                features = (features if features.dtype == torch.half else features.float()).numpy()
        except Exception as error:  # torch's reader raises whatever its parts do.
            raise WsitoolsError(
                "is damaged, or holds objects that could run code; save a plain tensor of features"
            ) from error
    if not isinstance(features, np.ndarray):
        raise WsitoolsError(f"holds a {type(features).__name__}; save a plain tensor of features")
    return TileTable(slide_name(path), {"features": features})
