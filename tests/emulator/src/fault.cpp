#include "fault.h"

#include <array>
#include <cstdarg>
#include <cstdio>

namespace thor::emulator {
namespace {

std::string expand(const char* format, va_list arguments) {
  std::array<char, 2048> buffer{};
  std::vsnprintf(buffer.data(), buffer.size(), format, arguments);
  return buffer.data();
}

}  // namespace

std::string text(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::string result = expand(format, arguments);
  va_end(arguments);
  return result;
}

void decline(Result result) { throw Failure(result, ""); }

void fail(Result result, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::string message = expand(format, arguments);
  va_end(arguments);
  throw Failure(result, std::move(message));
}

}  // namespace thor::emulator
