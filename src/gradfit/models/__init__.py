"""Model text or a Python function to an expression graph. Each shape is defined once, as a formula."""
