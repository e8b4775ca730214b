#include "cuda/backends/templates.h"

#include <algorithm>
#include <cctype>
#include <string_view>
#include <vector>

#include "cuda/backends/embedded.h"
#include "support/error.h"

namespace thor::cuda {
namespace {

/// Writes headers out in place of the lines that include them, once each.
class Inliner {
 public:
  explicit Inliner(std::span<const ThorHeader> own) : own_(own) {}

  void include(std::string_view name) {
    if (std::ranges::find(seen_, name) != seen_.end()) return;
    seen_.push_back(name);
    append(find(name));
  }

  void append(std::string_view text) {
    constexpr std::string_view kInclude = "#include \"";
    while (!text.empty()) {
      std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
      text.remove_prefix(line.size());
      if (line.starts_with(kInclude)) {
        line.remove_prefix(kInclude.size());
        include(line.substr(0, line.find('"')));
      } else if (line != "#pragma once\n") {
        text_ += line;
      }
    }
  }

  const std::string& text() const { return text_; }

 private:
  std::string_view find(std::string_view name) const {
    for (const std::span<const ThorHeader> headers : {own_, embedded().headers})
      for (const ThorHeader& header : headers)
        if (header.name == name) return header.text;
    throw InternalError("there is no GPU template {}", name);
  }

  std::span<const ThorHeader> own_;
  std::vector<std::string_view> seen_;
  std::string text_;
};

}  // namespace

std::string Instance::key() const {
  std::string text = kernel;
  std::erase(text, ' ');
  return text;
}

std::string Instance::entry() const {
  std::string name = "thor_";
  for (const char letter : key()) {
    if (std::isalnum(static_cast<unsigned char>(letter))) {
      name += letter;
    } else if (name.back() != '_') {
      name += '_';
    }
  }
  if (name.back() == '_') name.pop_back();
  return name;
}

std::string Instance::source(std::span<const ThorHeader> own) const {
  Inliner inliner(own);
  inliner.include(header);
  inliner.append(prelude);
  return format("{}\nTHOR_KERNEL({}, {})\n", inliner.text(), entry(), key());
}

}  // namespace thor::cuda
