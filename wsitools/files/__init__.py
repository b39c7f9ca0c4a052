"""Tile tables, models, CSV, labels and other tools' feature files."""
