"""What is to be minimised: the request, the likelihoods, the evaluators and the blocks of residuals."""
