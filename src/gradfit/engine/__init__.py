"""A graph to a program with exact derivatives, and its compiled evaluation."""
