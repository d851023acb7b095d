"""Files and arrays to checked float64 columns."""
