"""Running a Python function once on tensors, to learn what it computes and when that holds."""
