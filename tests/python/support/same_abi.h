#pragma once

#include <string_view>
#include <type_traits>

// Static checks of Thor's declarations against NVIDIA's.

namespace thor::cuda {

/// NVIDIA's spelling of one of Thor's types.
template <typename T>
struct Theirs : std::type_identity<T> {};
template <typename T>
using TheirType = typename Theirs<T>::type;
template <typename T>
struct Theirs<T*> : std::type_identity<TheirType<T>*> {};
template <typename T>
struct Theirs<const T> : std::type_identity<const TheirType<T>> {};
template <typename Returned, typename... Parameters>
struct Theirs<Returned(Parameters...)> : std::type_identity<TheirType<Returned>(TheirType<Parameters>...)> {};

#define SAME_ABI(Ours, Nvidia)                       \
  template <>                                        \
  struct Theirs<Ours> : std::type_identity<Nvidia> { \
    static_assert(sizeof(Ours) == sizeof(Nvidia));   \
  }

// The header renames a superseded symbol by macro, and would then vouch for the wrong function.
#define EXPANDED(symbol) #symbol
#define CHECK_FUNCTION(member, symbol, type)                    \
  static_assert(std::string_view(#symbol) == EXPANDED(symbol)); \
  static_assert(std::is_same_v<TheirType<type>, decltype(symbol)>, #symbol);

#define SAME_VALUE(ours, nvidia) static_assert(static_cast<int>(ours) == (nvidia))

}  // namespace thor::cuda
