"""The official architectures and their class names, as package data."""
