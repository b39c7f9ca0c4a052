"""The steps that add columns to a tile table."""
