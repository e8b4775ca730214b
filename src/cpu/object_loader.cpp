#include "cpu/object_loader.h"

#include <dlfcn.h>
#include <elf.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <new>
#include <optional>
#include <system_error>
#include <vector>

#include "support/error.h"

namespace thor::cpu {
namespace {

constexpr uint64_t kPage = 4096;
constexpr uint64_t kLargestImage = uint64_t{1} << 27;  // As far as an aarch64 call reaches.

/// Jumps to the address in its second half, which also serves as the symbol's entry in the global offset table.
struct Stub {
  uint64_t code;
  uint64_t address;
};
constexpr uint64_t kX86Jump = 0xCCCC'0000'0002'25FF;  // jmp *2(%rip)
constexpr uint64_t kArmJump = 0xD61F'0200'5800'0050;  // ldr x16, .+8; br x16

void require(bool condition, std::string_view problem) {
  if (!condition) throw InternalError("cannot load a kernel's object file: {}", problem);
}

std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size) {
  require(offset <= bytes.size() && size <= bytes.size() - offset, "an offset is out of range");
  return bytes.substr(offset, size);
}

template <typename T>
std::vector<T> records(std::string_view bytes) {
  require(bytes.size() % sizeof(T) == 0, "a table ends in the middle of an entry");
  std::vector<T> table(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(table.data()), bytes.size());
  return table;
}

template <typename T>
const T& element(const std::vector<T>& table, uint64_t index) {
  require(index < table.size(), "an index is out of range");
  return table[index];
}

/// libm's handle also finds what is in libc.
uint64_t library_function(const std::string& name) {
  static void* const kLibm = dlopen(LIBM_SO, RTLD_LAZY);
  void* address = dlsym(kLibm, name.c_str());
  require(address != nullptr, format("it calls {}, which the C library lacks", name));
  return reinterpret_cast<uintptr_t>(address);
}

/// The bits that a relocation replaces in a 32-bit word.
struct Patch {
  uint32_t mask;
  uint32_t bits;
};

/// The low `width` bits of `value`, which must fit in them as a signed number.
uint32_t signed_field(int64_t value, int width) {
  const int64_t limit = int64_t{1} << (width - 1);
  require(value >= -limit && value < limit, "a relocation does not reach its target");
  return static_cast<uint32_t>(value & (2 * limit - 1));
}

bool uses_offset_table(uint32_t type) {
  return type == R_X86_64_GOTPCREL || type == R_X86_64_GOTPCRELX || type == R_X86_64_REX_GOTPCRELX ||
         type == R_AARCH64_ADR_GOT_PAGE || type == R_AARCH64_LD64_GOT_LO12_NC;
}

/// `place` and `target` are offsets in the image. The two architectures' types have different numbers.
Patch encode(uint32_t type, int64_t place, int64_t target) {
  const auto offset_in_page = [&](int scale) {
    require(target % scale == 0, "a constant is misaligned");
    return Patch{.mask = 0xFFFU << 10, .bits = static_cast<uint32_t>((target & 0xFFF) / scale) << 10};
  };
  switch (type) {
    case R_X86_64_PC32:
    case R_X86_64_PLT32:
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX:
    case R_AARCH64_PREL32: return {.mask = ~0U, .bits = signed_field(target - place, 32)};
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26: return {.mask = 0x03FF'FFFF, .bits = signed_field((target - place) / 4, 26)};
    case R_AARCH64_ADR_PREL_PG_HI21:
    case R_AARCH64_ADR_GOT_PAGE: {
      const uint32_t pages = signed_field((target >> 12) - (place >> 12), 21);
      return {.mask = 0x60FF'FFE0, .bits = ((pages & 3) << 29) | ((pages >> 2) << 5)};
    }
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: return offset_in_page(1);
    case R_AARCH64_LDST16_ABS_LO12_NC: return offset_in_page(2);
    case R_AARCH64_LDST32_ABS_LO12_NC: return offset_in_page(4);
    case R_AARCH64_LDST64_ABS_LO12_NC:
    case R_AARCH64_LD64_GOT_LO12_NC: return offset_in_page(8);
    case R_AARCH64_LDST128_ABS_LO12_NC: return offset_in_page(16);
    default: throw InternalError("cannot load a kernel's object file: it has a relocation of type {}", type);
  }
}

class Linker {
 public:
  explicit Linker(std::string_view object)
      : object_(object), header_(records<Elf64_Ehdr>(slice(object, 0, sizeof(Elf64_Ehdr))).front()) {
    require(object.starts_with(ELFMAG) && header_.e_ident[EI_CLASS] == ELFCLASS64 && header_.e_type == ET_REL &&
                (header_.e_machine == EM_X86_64 || header_.e_machine == EM_AARCH64),
            "it is not a relocatable ELF file for x86-64 or aarch64");
    sections_ = records<Elf64_Shdr>(slice(object, header_.e_shoff, header_.e_shnum * sizeof(Elf64_Shdr)));
  }

  Image link(std::string_view entry) && {
    for (const Elf64_Shdr& section : sections_) section_places_.push_back(place_section(section));
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type == SHT_SYMTAB) read_symbols(section);
    }
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type == SHT_RELA) relocate(section);
    }
    for (const Symbol& symbol : symbols_) {
      if (symbol.name != entry || !symbol.place || symbol.is_stub) continue;
      require(*symbol.place < image_.size(), "its entry point has no code");
      return {std::move(image_), *symbol.place};
    }
    throw InternalError("cannot load a kernel's object file: it does not define {}", entry);
  }

 private:
  struct Symbol {
    std::string name;
    std::optional<uint64_t> place;
    bool is_stub = false;
  };

  std::string_view contents(const Elf64_Shdr& section) const {
    return slice(object_, section.sh_offset, section.sh_size);
  }

  std::string name_at(uint64_t string_table, uint64_t offset) const {
    const std::string_view names = contents(element(sections_, string_table));
    return std::string(slice(names, offset, names.find('\0', offset) - offset));
  }

  uint64_t append(std::string_view bytes, uint64_t alignment) {
    require(alignment <= kPage && image_.size() + bytes.size() <= kLargestImage, "a section is too large");
    while (alignment > 1 && image_.size() % alignment != 0) image_.push_back('\0');
    image_.append(bytes);
    return image_.size() - bytes.size();
  }

  /// Unwind tables are left out, since kernels never throw.
  std::optional<uint64_t> place_section(const Elf64_Shdr& section) {
    if ((section.sh_flags & SHF_ALLOC) == 0 || name_at(header_.e_shstrndx, section.sh_name) == ".eh_frame") return {};
    require((section.sh_flags & SHF_WRITE) == 0 && section.sh_type != SHT_NOBITS, "it has writable data");
    return append(contents(section), section.sh_addralign);
  }

  void read_symbols(const Elf64_Shdr& table) {
    for (const Elf64_Sym& record : records<Elf64_Sym>(contents(table))) {
      Symbol& symbol = symbols_.emplace_back(Symbol{.name = name_at(table.sh_link, record.st_name)});
      if (record.st_shndx == SHN_UNDEF) {
        symbol.is_stub = true;
      } else if (record.st_shndx < SHN_LORESERVE) {
        require(record.st_value <= element(sections_, record.st_shndx).sh_size, "a symbol is outside its section");
        if (const auto section = section_places_[record.st_shndx]) symbol.place = *section + record.st_value;
      }
    }
  }

  /// Makes a stub when it is first needed.
  int64_t target_of(const Elf64_Rela& relocation) {
    const uint64_t index = ELF64_R_SYM(relocation.r_info);
    Symbol symbol = element(symbols_, index);
    if (symbol.is_stub && !symbol.place) {
      const Stub stub{header_.e_machine == EM_X86_64 ? kX86Jump : kArmJump, library_function(symbol.name)};
      symbols_[index].place = symbol.place = append({reinterpret_cast<const char*>(&stub), sizeof stub}, sizeof stub);
    }
    const bool indirect = uses_offset_table(ELF64_R_TYPE(relocation.r_info));
    if (!symbol.place || (indirect && !symbol.is_stub)) {
      throw InternalError("cannot load a kernel's object file: '{}' is not a local symbol", symbol.name);
    }
    require(relocation.r_addend == static_cast<int32_t>(relocation.r_addend), "an addend is out of range");
    return static_cast<int64_t>(*symbol.place + (indirect ? offsetof(Stub, address) : 0)) + relocation.r_addend;
  }

  void relocate(const Elf64_Shdr& table) {
    const std::optional<uint64_t> section = element(section_places_, table.sh_info);
    if (!section) return;
    for (const Elf64_Rela& relocation : records<Elf64_Rela>(contents(table))) {
      uint32_t word = 0;
      std::memcpy(&word, slice(contents(sections_[table.sh_info]), relocation.r_offset, sizeof word).data(),
                  sizeof word);
      const auto place = static_cast<int64_t>(*section + relocation.r_offset);
      const Patch patch = encode(ELF64_R_TYPE(relocation.r_info), place, target_of(relocation));
      word = (word & ~patch.mask) | patch.bits;
      std::memcpy(&image_[place], &word, sizeof word);
    }
  }

  std::string_view object_;
  Elf64_Ehdr header_;
  std::vector<Elf64_Shdr> sections_;
  std::vector<std::optional<uint64_t>> section_places_;  ///< In the image, for the sections that are loaded.
  std::vector<Symbol> symbols_;
  std::string image_;
};

char* map_executable(std::string_view bytes) {
  void* mapping = mmap(nullptr, bytes.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  auto* start = static_cast<char*>(mapping);
  bytes.copy(start, bytes.size());
  __builtin___clear_cache(start, start + bytes.size());
  if (mprotect(start, bytes.size(), PROT_READ | PROT_EXEC) != 0) {
    const std::string cause = std::generic_category().message(errno);
    munmap(start, bytes.size());
    throw DeviceError("cpu", "cannot make memory executable: {}. The system's security policy must allow it.", cause);
  }
  return start;
}

}  // namespace

Image link_object(std::string_view object, std::string_view entry) { return Linker(object).link(entry); }

LoadedImage::LoadedImage(const Image& image)
    : start_(map_executable(image.bytes)), size_(image.bytes.size()), entry_(image.entry) {}

LoadedImage::~LoadedImage() { munmap(start_, size_); }

}  // namespace thor::cpu
