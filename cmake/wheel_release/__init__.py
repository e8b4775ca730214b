"""What ThorWheelRelease.cmake needs to know about wheels and package indexes."""


class ReleaseError(Exception):
    """A reason to stop that the person releasing can act on. It never holds a secret."""
