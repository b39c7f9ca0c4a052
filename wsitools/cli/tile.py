from wsitools.cli.batch import BatchOptions
from wsitools.cli.options import Inputs, SlideOptions, TileOptions, settings
from wsitools.cli.table_output import TableOutput, write_stage


def run(
    *,
    inputs: Inputs = None,
    target: TableOutput,
    tiling: TileOptions,
    running: SlideOptions,
    batch: BatchOptions,
) -> None:
    """Find the tissue and lay a grid of tiles on it.

    Writes a tile table with 'coords': each tile's top left corner, in level-0 pixels. The grid
    starts at the corner of the scanned area and has the same step in µm at any magnification.
    Only whole tiles are kept. The tissue mask keeps faint, fatty and mucinous tissue, and drops
    pen, dust and coverslip edges; look at it with 'wsitools plot --show mask'.

    Reads every format that OpenSlide opens, and plain PNG, JPEG and TIFF images. A slide whose
    resolution is missing or implausible fails until --assume-mpp gives one. A slide without
    tissue is reported once, and gets a table with no rows.

    Examples:
        wsitools tile slides/demo-01.svs > demo-01.npz
        find slides -name '*-0[12].svs' | wsitools tile --max-tiles 20 -o sampled/
    """
    write_stage("tile", inputs, target, batch, settings(tiling, running, force=target.force))
