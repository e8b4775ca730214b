#pragma once

#include <string>
#include <vector>

#include "runtime/launch.h"

namespace thor::cuda {

/// One parameter of a template, with its share of the kernel's arguments. A plain part is a struct of the templates'
/// own; a fused one brings its definition. A kernel whose parts are all plain may be in a backend.
struct Part {
  std::string type;
  std::vector<Argument> arguments;
  std::string definition;

  bool is_plain() const { return definition.empty(); }
};

inline Argument literal_argument(int64_t value) { return {Argument::Kind::Literal, value}; }
std::vector<Argument> literal_arguments(const std::vector<int64_t>& values);

/// The stage that runs `name<parts...>` from `header`. Its arguments are `first`, then those of the parts.
Stage instantiate(int sm, const std::string& header, const std::string& name, const std::vector<Part>& parts,
                  std::vector<Argument> first, const Launch& launch);

}  // namespace thor::cuda
