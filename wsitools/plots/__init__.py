"""Figures and GeoJSON."""
