"""Written by cmake/ThorBuildRecord.cmake."""

commit: str | None
source_hash: str
profile: str
