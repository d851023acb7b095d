"""From a start to a minimum: Levenberg-Marquardt, linear least squares and gradient descent."""
