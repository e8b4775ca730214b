#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace thor {

/// Makes `directory` and its missing parents, for this user alone. Returns an `errno`, or zero.
int make_private_directory(const std::filesystem::path& directory);

/// How another user could change what lies in `directory`, an absolute path, if one could: by writing to it, or by
/// replacing a directory or a link on the way to it. What does not exist yet is no danger.
std::optional<std::string> exposure_of(const std::filesystem::path& directory);

}  // namespace thor
