"""Networks that look at tiles."""
