"""Text, JSON, plots and HTML."""
