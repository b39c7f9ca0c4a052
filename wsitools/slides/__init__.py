"""Opening slides, finding their tissue and reading their tiles."""
