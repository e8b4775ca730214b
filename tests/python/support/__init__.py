"""What the test suites share: comparisons, test data and random programs."""
