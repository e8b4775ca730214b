#pragma once

#include <array>

namespace thor {

/// Threefry-2x32 with 20 rounds (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3", 2011), which turns
/// a key and a counter into 64 random bits. `Word` is an unsigned 32-bit number, or a kernel's expression for one.
template <typename Word>
std::array<Word, 2> threefry_2x32(const std::array<Word, 2>& key, const std::array<Word, 2>& counter) {
  constexpr std::array kRotations{13, 15, 26, 6, 17, 29, 16, 24};
  constexpr unsigned kParity = 0x1BD11BDA;
  const std::array<Word, 3> keys{key[0], key[1], key[0] ^ key[1] ^ kParity};
  Word low = counter[0] + keys[0];
  Word high = counter[1] + keys[1];
  for (unsigned injection = 1; injection <= 5; ++injection) {
    for (unsigned round = 4 * (injection - 1); round < 4 * injection; ++round) {
      const int rotation = kRotations[round % kRotations.size()];
      low = low + high;
      high = ((high << rotation) | (high >> (32 - rotation))) ^ low;
    }
    low = low + keys[injection % 3];
    high = high + (keys[(injection + 1) % 3] + injection);
  }
  return {low, high};
}

}  // namespace thor
