#pragma once

#include <stdexcept>
#include <string_view>

#include "support/format.h"

namespace thor {

/// The base of Thor's errors. Messages read "operation: what is wrong. How to fix it."
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  Error(std::string_view operation, std::string_view pattern, const Args&... args)
      : std::runtime_error(format("{}: {}", operation, format(pattern, args...))) {}
};

/// A shape, axis or setting that cannot work.
class ValueError : public Error {
  using Error::Error;
};

/// A dtype that the operation does not take.
class TypeError : public Error {
  using Error::Error;
};

/// An index out of range.
class IndexError : public Error {
  using Error::Error;
};

/// A device, driver or compiler library is missing or has failed.
class DeviceError : public Error {
  using Error::Error;
};

/// A broken invariant: a bug in Thor, never the user's fault.
class InternalError : public Error {
 public:
  template <typename... Args>
  explicit InternalError(std::string_view pattern, const Args&... args)
      : Error("internal error in Thor (please report it)", pattern, args...) {}
};

inline void ensure(bool invariant, std::string_view broken) {
  if (!invariant) throw InternalError("{}", broken);
}

}  // namespace thor
