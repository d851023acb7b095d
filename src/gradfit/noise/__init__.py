"""What the residuals show: the size of the noise, its correlation, its drift and its changing variance."""
