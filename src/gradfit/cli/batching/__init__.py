"""What `gradfit batch` does around the fits: files to curves, and fits to a table and a picture."""
