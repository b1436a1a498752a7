"""Scoring models, or their saved detections, on a dataset."""
