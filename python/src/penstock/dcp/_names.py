"""The names under which a checkpoint holds what is not a tensor. Each is stored as a tensor of bytes."""

# Comes before the name of a value that PyTorch's planner has pickled.
PICKLE_PREFIX = "pickle:"
# Maps each flat name to its keys in the nested state dict.
PATHS = "json:paths"
