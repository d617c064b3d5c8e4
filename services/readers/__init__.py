"""From a file's bytes to its cells, pixels or arrays.

Upload, prediction and the Python export all read files with this package, so a file means the same to each.
"""
