#include "harness.h"

#include <cstdio>
#include <exception>
#include <stdexcept>
#include <vector>

namespace thor::testing {
namespace {

struct Test {
  std::string name;
  void (*body)();
};

/// Not a `std::exception`, so that no code under test catches it.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::vector<Test>& tests() {
  static std::vector<Test> registered;
  return registered;
}

bool passes(const Test& test) {
  try {
    test.body();
    return true;
  } catch (const Failure& failure) {
    std::printf("FAILED %s\n%s\n\n", test.name.c_str(), failure.what());
  } catch (const std::exception& error) {
    std::printf("FAILED %s\nunexpected exception: %s\n\n", test.name.c_str(), error.what());
  }
  return false;
}

}  // namespace

bool register_test(std::string_view name, void (*body)(), Location where) {
  const std::string_view path = where.file_name();
  tests().push_back({format("{}: {}", path.substr(path.rfind('/') + 1), name), body});
  return true;
}

void fail(const std::string& message, Location where) {
  throw Failure(format("{}:{}: {}", where.file_name(), where.line(), message));
}

}  // namespace thor::testing

int main(int argc, char** argv) {
  const std::string_view word = argc > 1 ? argv[1] : "";
  int passed = 0;
  int failed = 0;
  for (const auto& test : thor::testing::tests())
    if (test.name.find(word) != std::string::npos) ++(thor::testing::passes(test) ? passed : failed);
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed == 0 && passed > 0 ? 0 : 1;
}
