#include "targets.h"

#include <charconv>
#include <optional>

#include "cpu/backend.h"
#include "cpu/device.h"
#include "cuda/backend.h"
#include "cuda/device.h"
#include "support/error.h"

namespace thor {
namespace {

/// The number in `text`, if it is `prefix` and then only digits.
std::optional<int> number_after(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) return std::nullopt;
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin() + prefix.size(), text.end(), number);
  return error == std::errc() && end == text.end() && number >= 0 ? std::optional(number) : std::nullopt;
}

}  // namespace

const Backend& find_backend(std::string_view target) {
  if (target == "cpu") return cpu::backend(cpu::host_isa());
  if (const std::optional<cpu::Isa> isa = cpu::parse_isa(target)) return cpu::backend(*isa);
  if (const std::optional<int> sm = number_after("sm_", target)) return cuda::backend(*sm);
  throw ValueError("target",
                   "'{}' is unknown. Use 'cpu', a GPU architecture such as 'sm_89', 'sm_90' or 'sm_120', or one of "
                   "'x86-64-v2', 'x86-64-v3', 'x86-64-v4' and 'aarch64'.",
                   target);
}

Device& find_device(std::string_view name) {
  if (name == "cpu") return cpu::device();
  if (name == "cuda") return cuda::device(0);
  if (const std::optional<int> ordinal = number_after("cuda:", name)) return cuda::device(*ordinal);
  throw ValueError("device", "'{}' is unknown. Use 'cpu', 'cuda' or 'cuda:N'.", name);
}

std::vector<Device*> devices() {
  std::vector<Device*> all{&cpu::device()};
  for (int ordinal = 0; ordinal < cuda::device_count(); ++ordinal) all.push_back(&cuda::device(ordinal));
  return all;
}

}  // namespace thor
