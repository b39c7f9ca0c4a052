"""Give each tile a feature vector.

Adds 'features' to a tile table; a slide is tiled first. Tiles reach the network whole, with
no centre crop. Weights come from the Hugging Face hub on first use and from its cache after
that, or from a local folder; the encoder 'tissue' is built in. The guide encoders.md lists
them all.

With --tissuemap, each tile gets a tissue class too. The table is the one that 'embed' and then
'tissuemap' would give, but the slide is read only once.

Options left out are taken from the input table. New features drop 'cluster' and 'score', and
keep the other columns.

Examples:
    wsitools embed slides/demo-01.svs --encoder tissue > demo-01.npz
    wsitools embed slides/demo-0[12].svs --encoder tissue --stain macenko -o normalised/
    wsitools embed slides/demo-01.svs --encoder tissue --tissuemap -o both/
"""

from wsitools.cli.command import SLIDES, Command
from wsitools.stages.commands import embed

COMMAND = Command(embed, __doc__, SLIDES)
