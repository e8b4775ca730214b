"""The ways to grow a program. A step takes the draft and a value's name, and adds a few statements that read it."""
