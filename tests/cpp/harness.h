#pragma once

// A test is a function named for a behaviour, in any file called *_test.cpp:
//
//   TEST(a_cast_keeps_its_shape) { CHECK_EQ(graph[cast].type.shape, Shape{2, 3}); }
//
// A failed check ends its test. `thor_tests WORD` runs the tests whose name or file contains WORD.

#include <source_location>
#include <string>
#include <string_view>

#include "support/format.h"

namespace thor::testing {

using Location = std::source_location;

bool register_test(std::string_view name, void (*body)(), Location where = Location::current());
[[noreturn]] void fail(const std::string& message, Location where = Location::current());

template <typename Actual, typename Expected>
void check_equal(std::string_view text, const Actual& actual, const Expected& expected,
                 Location where = Location::current()) {
  if (!(actual == expected)) fail(thor::format("{} is\n{}\nbut should be\n{}", text, actual, expected), where);
}

template <typename Exception, typename Body>
void check_throws(std::string_view text, const Body& body, std::string_view fragment,
                  Location where = Location::current()) {
  try {
    body();
  } catch (const Exception& error) {
    if (std::string_view(error.what()).find(fragment) != std::string_view::npos) return;
    fail(thor::format("the message \"{}\" lacks \"{}\"", error.what(), fragment), where);
  }
  fail(thor::format("{} did not throw", text), where);
}

}  // namespace thor::testing

#define TEST(name)                                                                   \
  static void name();                                                                \
  static const bool name##_registered = ::thor::testing::register_test(#name, name); \
  static void name()

#define CHECK(...) ((__VA_ARGS__) ? void() : ::thor::testing::fail(#__VA_ARGS__ " is false"))

/// Both values need a `to_string`.
#define CHECK_EQ(actual, ...) ::thor::testing::check_equal(#actual, actual, __VA_ARGS__)

/// The expression must throw an `Exception` whose message contains `fragment`.
#define CHECK_THROWS(Exception, fragment, ...) \
  ::thor::testing::check_throws<Exception>(#__VA_ARGS__, [&] { static_cast<void>(__VA_ARGS__); }, fragment)
