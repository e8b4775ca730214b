"""The program fuzzer: seeded random NumPy programs, an oracle for their results, and a shrinker. See docs/testing.md."""
