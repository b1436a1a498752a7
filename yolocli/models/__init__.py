"""The official models, and finding the files that make up a model."""
