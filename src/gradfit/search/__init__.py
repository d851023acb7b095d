"""What the user left open: starts, counts, shapes and families."""
