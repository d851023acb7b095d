"""Differential equations, integrated together with their derivatives by the parameters.

`system.py` turns a model into a few straight functions, and `native.py` those into machine code. The kernel
of `integrate.py` calls them by address, and steps by `explicit.py` or, where that is stiff, `implicit.py`.
"""
