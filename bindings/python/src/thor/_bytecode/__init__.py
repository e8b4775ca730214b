"""What a trace learns from the bytecode of the user's functions."""
