// Seeded fuzzing of the two parsers that stored code passes through: the cache's entries, and the objects in them.

#include <array>
#include <cstring>
#include <iterator>
#include <random>

#include "cpu/llvm_compiler.h"
#include "cpu/object_loader.h"
#include "harness.h"
#include "runtime/disk_cache.h"
#include "runtime/host_hooks.h"
#include "sandbox.h"
#include "support/error.h"

namespace thor::testing {
namespace {

constexpr int kMutants = 1500;

std::string object_with_relocations(cpu::Isa isa) {
  host_hooks().locate_library = [](std::string_view) { return THOR_LLVMLITE; };
  return cpu::compile_llvm(R"(
@table = private constant [2 x double] [double 10.0, double 20.0]
declare double @cbrt(double)
define double @f(i64 %i) nounwind {
  %place = getelementptr double, ptr @table, i64 %i
  %entry = load double, ptr %place
  %root = call double @cbrt(double %entry)
  %scaled = fmul double %root, 0x3FF3C0CA428C59FB
  ret double %scaled
})",
                           isa);
}

/// One to three edits. Half of them put an extreme number where a field of that width could be.
std::string mutant_of(std::string bytes, unsigned seed) {
  constexpr std::array<int64_t, 8> kExtremes{0, 1, -1, -8, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
  std::mt19937 draw(seed);
  for (size_t edits = 1 + draw() % 3; edits > 0 && bytes.size() > sizeof(int64_t); --edits) {
    const size_t width = size_t{1} << (draw() % 4);
    const size_t at = draw() % (bytes.size() / width) * width;
    const size_t other = draw() % (bytes.size() / width) * width;
    switch (draw() % 10) {
      case 0: bytes.erase(at, width); break;
      case 1: bytes.insert(at, width, '\0'); break;
      case 2: std::memmove(&bytes[at], &bytes[other], width); break;
      case 3: ++bytes[at]; break;
      case 4: --bytes[at]; break;
      default: std::memcpy(&bytes[at], &kExtremes[draw() % kExtremes.size()], width);
    }
  }
  return bytes;
}

}  // namespace

TEST(a_mutated_cache_entry_is_a_miss) {
  const TemporaryDirectory root;
  const DiskCache cache(root.path());
  const std::string object = object_with_relocations(cpu::Isa::Avx2);
  CHECK(!cache.write("a key", object));
  const std::filesystem::path file = *std::filesystem::directory_iterator(cache.files().entries());
  std::ifstream stream(file);
  const std::string entry(std::istreambuf_iterator<char>(stream), {});
  for (unsigned seed = 0; seed < kMutants; ++seed) {
    const std::string mutant = mutant_of(entry, seed);
    std::fstream(file) << mutant;  // Some file systems flush a file that is emptied and written again.
    std::filesystem::resize_file(file, mutant.size());
    CHECK(cache.read("a key") == (mutant == entry ? std::optional(object) : std::nullopt));
  }
}

TEST(a_mutated_object_is_refused_or_has_its_entry_inside_it) {
  for (const cpu::Isa isa : {cpu::Isa::Avx2, cpu::Isa::Neon}) {
    const std::string object = object_with_relocations(isa);
    int refused = 0;
    for (unsigned seed = 0; seed < kMutants; ++seed) {
      try {
        const cpu::Image image = cpu::link_object(mutant_of(object, seed), "f");
        CHECK(image.entry < image.bytes.size());
      } catch (const InternalError&) {
        ++refused;
      }
    }
    CHECK(refused > kMutants / 10 && refused < kMutants * 9 / 10);
  }
}

}  // namespace thor::testing
