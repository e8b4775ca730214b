"""A fuzzer that writes random programs, and checks what Thor makes of them. See docs/fuzzing.md."""
