"""The build step that turns the kernel templates into C++ data: `python -m generator`, in the folder above."""
