"""Other programs' feature files: `.h5` from TRIDENT, CLAM and STAMP, `.pt` and `.npy`."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.files.mapping import MAPPED_FROM_BYTES, MappedRows, map_file
from wsitools.files.names import slide_name
from wsitools.files.npz import MAX_INFLATED_BYTES
from wsitools.files.tables import FOREIGN_TILES, Recipe, TileTable

_FEATURE_NAMES = ("feats", "features")


def read_feature_file(path: Path, in_place: bool = False) -> TileTable:
    """`in_place` leaves large features in their file, where its layout allows."""
    readers = {".pt": _read_tensor, ".npy": _read_array}
    table = readers.get(path.suffix.lower(), _read_hdf5)(path)
    if in_place:
        return table
    return replace(table, arrays={name: np.asarray(a) for name, a in table.arrays.items()})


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
                _refuse_large(sum(dataset.nbytes for dataset in found.values()))
                arrays = {name: _contents(each, file, stream) for name, each in found.items()}
                owners = [*found.values(), file]
                recipe = _recipe({k: v for owner in owners for k, v in owner.attrs.items()})
        except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError) as error:
            raise WsitoolsError(
                "damaged, cut short or not an HDF5 file of features; copy or make it again"
            ) from error
    features = arrays["features"]
    if features.ndim and 0 < features.size == features.shape[-1]:
        # A slide encoder keeps the coordinates of all the tiles beside its one vector.
        arrays = {n: a for n, a in arrays.items() if n == "features" or a.shape == (1, 2)}
    return TileTable(slide_name(path), arrays, recipe=recipe)


def _contents(dataset: Any, file: Any, stream: BinaryIO) -> np.ndarray | MappedRows:
    """A large matrix is left in the file, if it is stored as plain rows."""
    places = _row_places(dataset, file) if dataset.nbytes >= MAPPED_FROM_BYTES else None
    if places is None:
        return np.asarray(dataset[()])
    content, width, size = map_file(stream), dataset.shape[-1], dataset.dtype.itemsize
    if not dataset.chunks:
        return MappedRows(np.ndarray((len(places), width), dataset.dtype, content, places[0]))
    # Chunks lie anywhere, so this has a row that starts at each byte.
    shape = len(content) - width * size + 1, width
    if places.min() < 0 or places.max() >= shape[0]:
        raise ValueError("a chunk lies outside the file")
    return MappedRows(np.ndarray(shape, dataset.dtype, content, 0, (1, size)), places)


def _row_places(dataset: Any, file: Any) -> np.ndarray | None:
    """The byte at which each row starts; None where only HDF5 can tell, or can decode it."""
    from h5py import h5t

    is_plain = (
        dataset.ndim > 1
        and dataset.shape[:-2] in ((), (1,))
        and dataset.dtype.kind == "f"
        and dataset.id.get_type() == h5t.py_create(dataset.dtype)
        and not dataset.id.get_create_plist().get_nfilters()
        and dataset.file == file  # Not linked from another.
        and not file.userblock_size  # Releases of HDF5 differ on counting it.
    )
    if not is_plain:
        return None
    rows, width = dataset.shape[-2:]
    height, chunk_width = (dataset.chunks or dataset.shape)[-2:]
    starts = {}
    if not dataset.chunks:
        starts[0] = dataset.id.get_offset()
    elif chunk_width == width:
        dataset.id.chunk_iter(lambda at: starts.__setitem__(at.chunk_offset[-2], at.byte_offset))
    ordered: list[Any] = [starts.get(row) for row in range(0, rows, height)]
    if None in ordered:
        return None
    return np.add.outer(ordered, np.arange(height) * width * dataset.dtype.itemsize).ravel()[:rows]


def _recipe(attributes: Mapping[str, Any]) -> Recipe:
    """What TRIDENT and STAMP state, less what varies with the scanner, such as level-0 sizes."""
    names = {"tile_size_um": "tile_size_um", "tile_size_px": "tile_size_px"}
    if attributes.get("unit") == "um" and "tile_size_um" not in attributes:  # Older STAMP.
        names["tile_size_um"] = "tile_size"
    # Without a magnification, as in CLAM, 512 px at 40x may be the same tile as 256 px at 20x.
    if "target_magnification" in attributes:
        names = {"magnification": "target_magnification", "tile_size_px": "patch_size"}
    stated = {name: attributes.get(attribute) for name, attribute in names.items()}
    tiles = {n: round(float(v), 3) for n, v in stated.items() if isinstance(v, Real)}
    recipe: Recipe = {}
    if isinstance(encoder := attributes.get("extractor", attributes.get("encoder")), str):
        recipe["embed"] = {"encoder": encoder}
    if tiles:
        recipe[FOREIGN_TILES] = {n: int(v) if v.is_integer() else v for n, v in tiles.items()}
    return recipe


def _refuse_large(size: int) -> None:
    if size > MAX_INFLATED_BYTES:
        raise WsitoolsError(
            f"holds over {MAX_INFLATED_BYTES >> 30} GiB of features; sample its tiles"
        )


def _read_array(path: Path) -> TileTable:
    _refuse_large(path.stat().st_size)
    try:
        # Mapping checks the shape against the file's size, and refuses pickled objects.
        mapped = np.lib.format.open_memmap(path, mode="r")
    except (OSError, MemoryError):
        raise
    except Exception as error:  # NumPy's header parser raises whatever its parts do.
        raise WsitoolsError(
            "is damaged, cut short, or holds objects that could run code; save a plain array of"
            " features with np.save"
        ) from error
    if mapped.nbytes < MAPPED_FROM_BYTES or mapped.ndim != 2:
        return TileTable(slide_name(path), {"features": np.array(mapped)})
    with path.open("rb") as stream:  # NumPy's own map keeps the file open.
        layout = mapped.offset, mapped.strides
        features = np.ndarray(mapped.shape, mapped.dtype, map_file(stream), *layout)
    return TileTable(slide_name(path), {"features": MappedRows(features)})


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
            if isinstance(features, dict):
                features = next((features[n] for n in _FEATURE_NAMES if n in features), features)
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
