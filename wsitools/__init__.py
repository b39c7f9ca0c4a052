"""Cancer survival from whole-slide images."""

__version__ = "0.1.0"
