"""Finding peaks: how many, where, of what shape and on what background."""
