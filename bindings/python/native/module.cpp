#define THOR_DEFINES_NUMPY_API
#include "python.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bind_disk_cache.h"
#include "cpu/llvm_preload.h"
#include "gil.h"
#include "runtime/fork_guard.h"
#include "runtime/host_hooks.h"
#include "runtime/sharing.h"
#include "runtime/stats.h"
#include "runtime/version.h"
#include "support/error.h"

namespace thor::python {
namespace {

PyObject* device_error = nullptr;

void set_error(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const ValueError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const TypeError& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  } catch (const IndexError& error) {
    PyErr_SetString(PyExc_IndexError, error.what());
  } catch (const DeviceError& error) {
    PyErr_SetString(device_error, error.what());
  } catch (const std::bad_alloc& error) {
    const bool explains = typeid(error) != typeid(std::bad_alloc);
    PyErr_SetString(PyExc_MemoryError,
                    explains ? error.what() : "Thor could not allocate memory for a result or a temporary.");
  }
}

nb::object host_function(const char* name) { return nb::module_::import_("thor._host").attr(name); }

void install_hooks() {
  host_hooks().locate_library = [](std::string_view name) {
    const nb::gil_scoped_acquire lock;
    try {
      return nb::cast<std::string>(call_python(host_function("locate_library"), name));
    } catch (const nb::python_error& error) {
      throw DeviceError(name, "{}", nb::str(error.value()).c_str());
    }
  };
  host_hooks().warn = [](std::string_view message) {
    const nb::gil_scoped_acquire lock;
    call_python(host_function("warn"), message);
  };
}

nb::dict counters() {
  nb::dict result;
  result["traces"] = stats().traces.load();
  result["compilations"] = stats().compilations.load();
  result["disk_hits"] = stats().disk_hits.load();
  result["launches"] = stats().launches.load();
  return result;
}

}  // namespace

void raise_in_python(const std::exception_ptr& exception) noexcept {
  try {
    set_error(exception);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace thor::python

NB_MODULE(_thor, module) {
  using namespace thor::python;
  checked(PyArray_ImportNumPyAPI());
  nb::set_leak_warnings(false);  // Jitted functions at module level outlive the interpreter's last collection.

  device_error = checked(PyErr_NewException("thor._thor.DeviceError", PyExc_RuntimeError, nullptr)).release().ptr();
  module.attr("DeviceError") = nb::handle(device_error);
  nb::register_exception_translator([](const std::exception_ptr& exception, void*) { set_error(exception); });
  install_hooks();
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(&thor::cpu::wait_for_llvm_preload));
  Py_AtExit(thor::stop_guarded_work);
  thor::cpu::start_llvm_preload();

  module.attr("version") = thor::version();
  module.attr("compiler") = __VERSION__;
  module.def("stats", &counters);
  module.def("count_trace", [] { ++thor::stats().traces; });
  module.def("set_handled_exception", [](nb::handle error) {
    PyErr_SetExcInfo(error.type().inc_ref().ptr(), error.inc_ref().ptr(), PyException_GetTraceback(error.ptr()));
  });
  module.def("set_thread_works_alone", &thor::set_thread_works_alone);
  module.def("make_every_thread_work_alone", &thor::make_every_thread_work_alone);
  module.def("limit_host_pool", &thor::limit_host_pool, nb::call_guard<WithoutGil>());
  bind_disk_cache(module);
  bind_devices(module);
  bind_backends(module);
  bind_graph(module);
  bind_gpu_array(module);
  bind_exchange(module);
  bind_tensors(module);
  bind_plan(module);
  bind_profile(module);
  bind_export(module);
  bind_program(module);
  bind_jitted(module);
}
