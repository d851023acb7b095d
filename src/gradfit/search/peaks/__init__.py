"""The search for peaks: first their count, and then the shape and the background for that count.

No real line has exactly any shape, so at low noise every test of one more peak says yes. The count is that of
the peaks which can be seen, and it changes only where peaks of one plain shape leave nothing but noise.

- Seeing, with no model: `series`, `curvature`, `lobes`, `sites`.
- Fitting a table of peaks: `table`, `residuals`, `spectrum`, `steps`.
- Choosing: `backgrounds`, `shirley`, `forms`, `count`.
- The user's own model, with its numbering and ties: `assign`, `fences`, `search`.
"""
