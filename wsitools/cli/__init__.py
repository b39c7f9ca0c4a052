"""The command line: a thin module per command, over shared options and streams."""
