"""Answers from Darknet itself, and the scripts that record them."""
