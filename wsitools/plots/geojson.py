"""A view as GeoJSON that QuPath imports: one classified annotation for each region."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb

from wsitools.files.atomic import atomic_write
from wsitools.files.tables import TileTable
from wsitools.plots.layers import LAYERS, Region, tile_side
from wsitools.plots.outlines import merged_polygons


def write_geojson(path: Path, table: TileTable, view: str) -> None:
    # QuPath crops a slide to its scanned area, and counts pixels from that area's corner.
    origin = table.slide.bounds[:2] if table.slide else (0, 0)
    side = tile_side(table)
    features = [_feature(region, side, origin) for region in LAYERS[view](table).regions]
    collection = {"type": "FeatureCollection", "origin": origin, "features": features}
    with atomic_write(path) as stream:
        stream.write(json.dumps(collection, separators=(",", ":")).encode() + b"\n")


def _feature(region: Region, side: float, origin: tuple[int, int]) -> dict[str, Any]:
    polygons = merged_polygons(region.corners - np.array(origin), side)
    colour = [round(255 * part) for part in to_rgb(region.colour)]
    return {
        "type": "Feature",
        "geometry": {"type": "MultiPolygon", "coordinates": polygons},
        "properties": {
            "objectType": "annotation",
            "classification": {"name": region.name, "color": colour},
            "measurements": {"Tiles": len(region.corners)},
        },
    }
