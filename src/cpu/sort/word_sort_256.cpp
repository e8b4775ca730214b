#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "cpu/sort/word_sort.h"

// After the headers that network.h uses, so that no code of theirs that other files share gets these instructions.
#if defined(__x86_64__) && !defined(__clang__)
#pragma GCC target("avx2")
#endif
#include "cpu/sort/network.h"

constinit const thor::cpu::WordSorts thor::cpu::kWordSorts256 = {Network<uint32_t, 256>::kTable,
                                                                 Network<uint64_t, 256>::kTable};
