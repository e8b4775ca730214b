#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <iterator>
#include <string>
#include <string_view>

#include "sandbox.h"

namespace thor::testing {

/// Whether `body` ends a forked child with a report that contains `fragment`.
template <typename Body>
bool is_reported(std::string_view fragment, const Body& body) {
  const TemporaryDirectory folder;
  const std::string path = folder.path() + "/report";
  const bool survived = succeeds_in_child([&] {
    dup2(creat(path.c_str(), S_IRUSR | S_IWUSR), STDERR_FILENO);
    body();
    return true;
  });
  std::ifstream file(path);
  const std::string report(std::istreambuf_iterator<char>(file), {});
  return !survived && report.find(fragment) != std::string::npos;
}

}  // namespace thor::testing
