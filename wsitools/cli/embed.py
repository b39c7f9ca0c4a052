from wsitools.cli.batch import BatchOptions
from wsitools.cli.options import EmbedOptions, Inputs, RunOptions, TileOptions, settings
from wsitools.cli.table_output import TableOutput, write_stage


def run(
    *,
    inputs: Inputs = None,
    target: TableOutput,
    embedding: EmbedOptions,
    tiling: TileOptions,
    running: RunOptions,
    batch: BatchOptions,
) -> None:
    """Give each tile a feature vector.

    Adds 'features' to a tile table; a slide is tiled first. Tiles reach the network whole, with
    no centre crop. Weights come from the Hugging Face hub on first use and from its cache after
    that, or from a local folder; the encoder 'tissue' is built in. The guide encoders.md lists
    them all.

    Options left out are taken from the input table. New features drop 'cluster' and 'score', and
    keep the other columns.

    Examples:
        wsitools embed slides/demo-01.svs --encoder tissue > demo-01.npz
        wsitools embed slides/demo-0[12].svs --encoder tissue --stain macenko -o normalised/
    """
    asked = settings(embedding, tiling, running, force=target.force)
    write_stage("embed", inputs, target, batch, asked)
