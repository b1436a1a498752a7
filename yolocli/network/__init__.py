"""Darknet cfg and weights files as a graph of tensor operations. Needs only numpy."""
