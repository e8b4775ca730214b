"""The pure expression graph that tensors build, and its way into the compiler."""
