// A profiler's side of NVTX 3's injection interface. It prints each range as `name( ... )`.

#include <stddef.h>
#include <stdio.h>

typedef void (*Function)(void);
typedef struct {
  size_t bytes;
  int (*find_table)(int module, Function*** table, unsigned* size);
} Callbacks;
typedef struct {
  size_t bytes;
  unsigned version, reserved;
  void (*set_version)(unsigned);
} Version;

static int push(const char* name) { return dprintf(1, "%s( ", name); }
static int pop(void) { return dprintf(1, ") "); }
static void ignore(void) {}

int InitializeInjectionNvtx2(const void* (*find_export)(unsigned)) {
  const Callbacks* callbacks = find_export(1);
  const Version* version = find_export(3);
  if (callbacks->bytes < sizeof *callbacks || version->bytes < sizeof *version || version->version != 3) return 0;
  version->set_version(3);
  Function** table;
  unsigned size;
  for (int module = 6; module >= 1; --module) {
    if (!callbacks->find_table(module, &table, &size)) return 0;
    for (unsigned id = 1; id < size; ++id) *table[id] = ignore;
  }
  *table[9] = (Function)push;
  *table[11] = (Function)pop;
  return 1;
}
