#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace thor {

inline std::string to_string(std::string_view text) { return std::string(text); }
std::string to_string(double number);  ///< The shortest text that reads back as `number`.

template <std::integral T>
std::string to_string(T number) {
  return std::to_string(number);
}

template <typename Range>
std::string join(const Range& items, std::string_view separator = ", ");

template <typename T>
std::string to_string(const std::vector<T>& items) {
  return "[" + join(items) + "]";
}

template <typename Range>
std::string join(const Range& items, std::string_view separator) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += to_string(item);
    first = false;
  }
  return text;
}

std::string fill_placeholders(std::string_view pattern, std::initializer_list<std::string> values);

struct Formatter {
  template <typename... Args>
  std::string operator()(std::string_view pattern, const Args&... args) const {
    return fill_placeholders(pattern, {to_string(args)...});
  }
};

/// Replaces each `{}` in a pattern with the next argument's `to_string`. Other braces are plain text.
/// It is an object, so that a string among the arguments cannot bring `std::format` into the lookup.
inline constexpr Formatter format;  // NOLINT(readability-identifier-naming): it is used as a function.

}  // namespace thor
