#include "python.h"

#include <dlfcn.h>
#include <link.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "cuda/backends/embedded.h"
#include "cuda/backends/loader.h"
#include "gil.h"
#include "runtime/host_hooks.h"

namespace thor::python {
namespace {

nb::object helper(const char* name) { return nb::module_::import_("thor._backends").attr(name); }

/// The path of the library with this soname, if the process has loaded one.
std::optional<std::string> loaded_library(const std::string& soname) {
  void* library = dlopen(soname.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return std::nullopt;
  link_map* entry = nullptr;
  std::optional<std::string> path;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&entry)) == 0) path = entry->l_name;
  dlclose(library);
  return path;
}

}  // namespace

void bind_backends(nb::module_& module) {
  host_hooks().locate_backend = [](int sm) {
    const nb::gil_scoped_acquire lock;
    return nb::cast<std::optional<std::string>>(call_python(helper("locate"), sm)).value_or("");
  };
  host_hooks().locate_optional_library = [](std::string_view name) {
    const nb::gil_scoped_acquire lock;
    return nb::cast<std::optional<std::string>>(call_python(helper("locate_library"), name)).value_or("");
  };
  host_hooks().refuse_backend = [](int sm, std::string_view problem) {
    const nb::gil_scoped_acquire lock;
    call_python(helper("warn_of"), sm, problem);
  };

  module.attr("backend_architectures") = cuda::embedded().architectures;
  module.def("loaded_library", &loaded_library);
  module.def("backend_serving", &cuda::backend_serving);
  module.def(
      "backend_problem",
      [](int sm) {
        const cuda::LoadedBackend* loaded = cuda::backend_if_loaded(sm);
        return loaded ? std::optional(loaded->problem) : std::nullopt;
      },
      nb::call_guard<WithoutGil>());
}

}  // namespace thor::python
