"""Weights that ship with yolocli, as package data."""
