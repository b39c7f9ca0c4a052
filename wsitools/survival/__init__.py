"""Survival statistics, free of files and slides."""
