"""Survival methods behind one interface: see `learner`, and `registry` for the list."""
