#include "support/format.h"

#include <array>
#include <charconv>

namespace thor {

std::string to_string(double number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

std::string fill_placeholders(std::string_view pattern, std::initializer_list<std::string> values) {
  std::string text;
  for (const std::string& value : values) {
    const size_t hole = pattern.find("{}");
    if (hole == std::string_view::npos) break;
    text.append(pattern.substr(0, hole)).append(value);
    pattern.remove_prefix(hole + 2);
  }
  return text.append(pattern);
}

}  // namespace thor
