"""What `fit` returns: a fit that can also show and save itself."""

from gradfit.inference.fit import Fit


class Result(Fit):
    pass
