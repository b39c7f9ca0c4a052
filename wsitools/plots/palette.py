"""Names, numbers and colours of tissue classes, clusters and scores."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from wsitools.plots import style

# Red is high and blue is low, as in Yao et al. 2020; this ramp is safe for colour-blind readers.
HEAT = colormaps["RdYlBu_r"]

_TISSUES = {
    "TUM": ("Tumour", style.VERMILION),
    "STR": ("Stroma", style.SKY),
    "LYM": ("Lymphocytes", "#332288"),
    "NORM": ("Normal mucosa", style.GREEN),
    "MUS": ("Muscle", "#882255"),
    "MUC": ("Mucus", style.ORANGE),
    "ADI": ("Fat", style.YELLOW),
    "DEB": ("Debris", style.BLACK),
    "BACK": ("Background", "#E8E8E8"),
}
# Okabe and Ito's colours, then Paul Tol's.
_DISTINCT = (
    *style.COLOURS,
    *("#332288", "#BBBBBB", "#882255", "#99DDFF", "#999933", "#FFAABB"),
    *("#117733", "#EEDD88", "#AA4499", "#44BB99", "#663333", "#CCDDAA"),
)


def distinct_colours(count: int) -> list[str]:
    if count <= len(_DISTINCT):
        return list(_DISTINCT[:count])
    return [to_hex(colour) for colour in colormaps["turbo"](np.linspace(0, 1, count))]


def tissue_key(classes: Sequence[str]) -> list[tuple[int, str, str]]:
    """Each class's index, full name and colour, in the order for a legend."""
    if set(classes) <= set(_TISSUES):
        order = list(_TISSUES)
        indices = sorted(range(len(classes)), key=lambda index: order.index(classes[index]))
        return [(index, *_TISSUES[classes[index]]) for index in indices]
    return list(zip(range(len(classes)), classes, distinct_colours(len(classes)), strict=True))


def share(part: int, whole: int) -> str:
    return "<1%" if part < 0.005 * whole else f"{part / whole:.0%}"


def number(value: float, form: str = ".3g") -> str:
    return format(value, form).replace("-", "−")
