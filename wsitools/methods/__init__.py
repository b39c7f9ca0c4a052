"""Survival methods and heads, behind one fit and predict interface."""
