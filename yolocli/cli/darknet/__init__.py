"""`yolocli darknet`: Darknet's own command lines, output lines and files."""
