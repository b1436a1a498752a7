"""`yolocli serve`: a thin shell over the library, as the commands are. It needs the extra serve."""
