"""Stand-ins for cuBLASLt and cuDNN, for the emulator. They check every descriptor, and compute with NumPy."""
