"""The ways to grow a program. A step takes the draft and the name of a value, and adds a few statements that read it."""
