"""The page of `gradfit open`. It edits a `Specification`, and draws what the library makes of it.

The `server` keeps the files and hands each request to the `worker`, a process that can be stopped. There,
`jobs` reads `sources`, applies `edits` and those of `peaks`, and answers with a `picture` and a `script`, or
with `questions`. `takeaway` writes the exports.
"""
