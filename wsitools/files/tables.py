"""The tile table: a row a tile, a few columns a stage, and the recipe that made them."""

import hashlib
import os
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.files.atomic import atomic_write
from wsitools.files.mapping import MappedRows, is_mapped
from wsitools.files.names import slide_name
from wsitools.files.npz import read_npz, write_npz

FORMAT = 1
KIND = "tiles"
OUT_OF_FOCUS = "OUT_OF_FOCUS"
"""Stands in for the tissue class of a tile that is too blurred to get one."""


class Stage(NamedTuple):
    columns: tuple[str, ...]
    needs: tuple[str, ...] = ()
    """The stages that it is computed from. Redoing one of them invalidates this one."""
    also_invalidates: tuple[str, ...] = ()
    by_patient: bool = False
    """Whether it changes when the patient gains a slide."""


STAGES = {
    "tile": Stage(("coords",)),
    "embed": Stage(("features",), ("tile",)),
    "tissuemap": Stage(("tissue", "tissue_prob", "tissue_classes", "focus"), ("tile",)),
    "cluster": Stage(("cluster",), ("tile", "embed"), ("score",), by_patient=True),
    "score": Stage(("score",), ("tile", "embed"), by_patient=True),
}
# A score needs what its method needed, and says so in its details. These early ones did not say.
_UNSTATED_SCORE_NEEDS = {
    "tissue-convsurv": ["tile", "tissuemap"],
    "deepconvsurv": ["tile"],
    "wsisa": ["tile"],
}

_SHAPES = {
    "coords": (2, "iuf", "N×2 whole numbers"),
    "features": (2, "iuf", "N×D numbers"),
    "tissue": (1, "iu", "N whole numbers"),
    "tissue_prob": (2, "f", "N×K numbers"),
    "tissue_classes": (1, "US", "K names"),
    "focus": (1, "f", "N numbers"),
    "cluster": (1, "iu", "N whole numbers"),
    "score": (1, "f", "N numbers"),
}
CACHED_VALUES = 1 << 18
"""As many as stay in the processor's cache from one operation to the next."""
_HALF_EXPONENT = 0x7C00
"""These bits of a float16 are all set in NaN and infinity."""

Recipe = dict[str, dict[str, Any]]
"""Each stage's options that shape its result."""
FOREIGN_TILES = "foreign_tiles"
"""The entry of a recipe for what another program states of its tiles, such as the magnification."""


@dataclass(frozen=True)
class SlideRecord:
    """What a table remembers of its slide."""

    path: str
    identity: str
    mpp: float
    """µm/px of level 0, as used."""
    stated_mpp: float | None
    """What the slide itself says, if that is plausible."""
    bounds: tuple[int, int, int, int]
    """x, y, width and height of the scanned area, in level-0 pixels."""


@dataclass(frozen=True, eq=False, repr=False)
class TileTable:
    """One slide's tiles. `table["coords"]`, `table["features"]` and so on have a row a tile."""

    name: str
    arrays: Mapping[str, Any]
    """Unchecked, and perhaps not yet read: index the table itself."""
    slide: SlideRecord | None = None
    """None where another program wrote the table."""
    recipe: Recipe = field(default_factory=dict)
    details: Recipe = field(default_factory=dict)
    """What a stage notes beside its recipe, such as where its weights lay."""
    _checked: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    # Before Python 3.12, `cached_property` would let only one thread hash at a time.
    _digest: list[str] = field(default_factory=list, init=False, repr=False)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<TileTable {self.name}: {len(self)} tiles; {', '.join(self.arrays)}>"

    def __contains__(self, column: str) -> bool:
        return column in self.arrays

    def __len__(self) -> int:
        return len(self.stored(self._first_column))

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, column: str) -> np.ndarray:
        return np.asarray(self.stored(column))

    def stored(self, column: str) -> np.ndarray | MappedRows:
        """The column, checked, and perhaps still in its file: for its shape, or a few rows."""
        if column not in self._checked:
            if column not in self:
                raise WsitoolsError(f"has no '{column}' array; it holds {_listed(self.arrays)}")
            self._checked[column] = self._check(column, self.arrays[column])
        return self._checked[column]

    @property
    def _first_column(self) -> str:
        return next((c for c in _SHAPES if c in self and c != "tissue_classes"), "coords")

    @property
    def stages(self) -> list[str]:
        return [name for name, stage in STAGES.items() if stage.columns[0] in self]

    @property
    def origins(self) -> dict[str, str]:
        """By stage, the name or path that finds its network again."""
        return {
            stage: notes["origin"] for stage, notes in self.details.items() if "origin" in notes
        }

    @property
    def extent(self) -> float | None:
        """A tile's side, and the grid's step, in level-0 pixels."""
        if self.slide is None:
            return None
        return self.recipe["tile"]["size"] * self.recipe["tile"]["mpp"] / self.slide.mpp

    @property
    def identity(self) -> str:
        """The slide's identity or, for another program's table, a hash of its contents."""
        if self.slide:
            return self.slide.identity
        if not self._digest:
            digest = hashlib.sha256()
            columns = ["features"] if "features" in self else ["coords", "tissue", "tissue_classes"]
            for column in filter(self.__contains__, columns):
                for block in blocks(self.stored(column)):
                    digest.update(np.ascontiguousarray(block).data)
            self._digest.append(digest.hexdigest()[:32])
        return self._digest[0]

    def needs(self, stage: str) -> tuple[str, ...]:
        return tuple(self.details.get(stage, {}).get("needs", STAGES[stage].needs))

    def lost_with(self, stage: str) -> list[str]:
        """The stages that go when this one is recomputed."""
        named = stage, *STAGES[stage].also_invalidates
        return [held for held in self.stages if held in named or stage in self.needs(held)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as an NPZ file, replacing any that is there."""
        with atomic_write(Path(path)) as stream:
            write_table(stream, self)

    def with_stage(
        self,
        stage: str,
        columns: Mapping[str, np.ndarray],
        recipe: Mapping[str, Any],
        details: Mapping[str, Any] | None = None,
    ) -> "TileTable":
        """Add or replace a stage, dropping what was derived from the one that it replaces."""
        stale = self.lost_with(stage) if stage in self.stages else []
        dropped = {column for name in stale for column in STAGES[name].columns}

        def updated(by_stage: Recipe, new: Mapping[str, Any] | None) -> Recipe:
            kept = {name: values for name, values in by_stage.items() if name not in stale}
            return kept | ({stage: dict(new)} if new else {})

        return replace(
            self,
            arrays={n: self.arrays[n] for n in self.arrays if n not in dropped} | dict(columns),
            recipe=updated(self.recipe, recipe),
            details=updated(self.details, details),
        )

    def with_features_in(self, rows: MappedRows) -> "TileTable":
        """The same table, once its features have been checked and are to be found in `rows`.

        It may lose the columns that no stage makes.
        """
        arrays = self.arrays
        if not is_mapped(self["features"]):  # Copies, since a view would keep their buffer alive.
            arrays = {n: np.array(arrays[n]) for n in arrays if n in _SHAPES and n != "features"}
        moved = replace(self, arrays=ChainMap({"features": rows}, arrays))  # type: ignore[arg-type]
        moved._checked["features"] = rows
        moved._digest.extend(self._digest)
        return moved

    def _check(self, column: str, array: np.ndarray) -> np.ndarray:
        if column not in _SHAPES:
            return array
        dimensions, kinds, expected = _SHAPES[column]
        if dimensions == 2 and array.shape == (0,):
            array = array.reshape(0, 2 if column == "coords" else 0)
        elif dimensions == 2 and array.ndim == 3 and len(array) == 1:  # Saved as a batch of one.
            array = array[0]
        elif column == "features" and array.ndim == 1:  # One vector for the whole slide.
            array = array[None]
        if (
            array.ndim != dimensions
            or (array.size and array.dtype.kind not in kinds)
            or (column == "coords" and array.shape[1] != 2)
            or (len(array) and not array.size)
        ):
            shape = "×".join(map(str, array.shape)) or "a single"
            raise WsitoolsError(f"'{column}' is {shape} {array.dtype}; it must be {expected}")
        if column == "tissue_classes":
            return array.astype(str)
        if column != self._first_column and len(array) != len(self):
            raise WsitoolsError(
                f"'{column}' has {len(array)} rows and '{self._first_column}' has {len(self)}; "
                "a table has one row a tile"
            )
        if column in ("coords", "features") and not all(map(_finite, blocks(array))):
            raise WsitoolsError(f"'{column}' holds NaN or infinity; make the table again")
        if column == "tissue" and array.size:
            classes = len(self["tissue_classes"])
            if array.min() < 0 or array.max() >= classes:
                raise WsitoolsError(f"'tissue' must index the {classes} 'tissue_classes', from 0")
        return array


def blocks(column: np.ndarray | MappedRows, values: int = CACHED_VALUES) -> Iterator[np.ndarray]:
    """Its rows, about this many values at a time."""
    rows = 1 + values * len(column) // max(1, column.size)
    return (column[start : start + rows] for start in range(0, len(column), rows))


def _finite(block: np.ndarray) -> bool:
    if block.dtype == np.float16:  # NumPy would take five times as long.
        return bool((block.view(np.uint16) & _HALF_EXPONENT).max() < _HALF_EXPONENT)
    return bool(np.isfinite(block).all())


def _listed(arrays: Mapping[str, np.ndarray]) -> str:
    names = list(arrays)
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "") or "nothing"


def read_table(source: Path | bytes) -> TileTable:
    archive = read_npz(source)
    meta = archive.meta
    if not meta:
        arrays: Mapping[str, np.ndarray] = archive
        if "vgg_features" in archive and "features" not in archive:  # From DeepAttnMISL's authors.
            arrays = {"features": archive["vgg_features"]}
        table = TileTable(slide_name(source) if isinstance(source, Path) else "stdin", arrays)
    elif meta["kind"] != KIND:
        raise WsitoolsError(f"is a {meta['kind']} file, not a slide or a tile table")
    elif meta["format"] != FORMAT:
        raise WsitoolsError(
            f"has table format {meta['format']}, and this release reads {FORMAT}; upgrade wsitools"
        )
    else:
        table = _described(archive, meta)
    if not table.stages:
        raise WsitoolsError(
            f"is not a tile table: it holds {_listed(archive)}, and no 'coords' or 'features'"
        )
    return table


def _described(arrays: Mapping[str, np.ndarray], meta: dict[str, Any]) -> TileTable:
    try:
        slide = None
        if stored := meta["slide"]:
            x, y, width, height = map(int, stored["bounds"])
            slide = SlideRecord(**stored | {"bounds": (x, y, width, height)})
        recipe, details = (
            {stage: dict(values) for stage, values in meta[key].items()}
            for key in ("recipe", "details")
        )
        method = recipe.get("score", {}).get("method")
        if "score" in details and method in _UNSTATED_SCORE_NEEDS:
            details["score"].setdefault("needs", _UNSTATED_SCORE_NEEDS[method])
        table = TileTable(str(meta["name"]), arrays, slide, recipe, details)
        if table.extent is not None and not 0 < table.extent < np.inf:
            raise ValueError("tile size")
    except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
        raise WsitoolsError(f"its 'meta' is damaged ({error!r}); make the table again") from error
    return table


def write_table(stream: BinaryIO, table: TileTable) -> None:
    meta = {
        "format": FORMAT,
        "kind": KIND,
        "name": table.name,
        "slide": table.slide and asdict(table.slide),
        "tile_extent": table.extent,
        "recipe": table.recipe,
        "details": table.details,
    }
    columns = {"foreign_meta" if name == "meta" else name: table[name] for name in table.arrays}
    write_npz(stream, columns, meta)
