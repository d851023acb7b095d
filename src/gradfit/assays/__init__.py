"""What is asked of finished fits: whether they differ, and which x a reading stands for."""
