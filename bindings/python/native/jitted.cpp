// The type of a jitted function. A warm call runs no Python: it reads the arguments, finds a trace and runs it.

#include "python.h"

#include <nanobind/stl/vector.h>
#include <structmember.h>

#include <cstddef>

#include "gil.h"
#include "signature.h"
#include "signature_cache.h"

namespace thor::python {
namespace {

thread_local bool is_tracing = false;

struct State {
  nb::object tracer;  ///< A `thor._jit.Tracer`, which does all that a warm call does not need.
  StaticParameters static_parameters;
  SignatureCache cache;
};

struct Jitted {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject* dict;
  PyObject* weak_references;
  State* state;
};

Jitted& as_jitted(PyObject* object) { return *reinterpret_cast<Jitted*>(object); }

template <typename Body>
PyObject* returning_to_python(const Body& body) noexcept {
  try {
    return body().release().ptr();
  } catch (...) {
    raise_in_python(std::current_exception());
    return nullptr;
  }
}

nb::object call_tracer(const State& state, const char* method, const Arguments& arguments) {
  nb::list positional;
  for (const nb::handle value : arguments.positional) positional.append(value);
  nb::dict keywords;
  for (size_t k = 0; k < arguments.keyword_values.size(); ++k)
    keywords[nb::handle(arguments.keyword_names)[k]] = nb::handle(arguments.keyword_values[k]);
  return call_python(state.tracer.attr(method), positional, keywords);
}

/// Holds a Python lock, which waits without the GIL.
class Holding {
 public:
  explicit Holding(const nb::object& lock) : release_(lock.attr("release")) { call_python(lock.attr("acquire")); }
  ~Holding() { Py_XDECREF(PyObject_CallNoArgs(release_.ptr())); }
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;

 private:
  nb::object release_;
};

std::shared_ptr<const Specialization> specialize(State& state, const Arguments& arguments, uint64_t hash, Call& call) {
  const Holding one_thread_traces(call_python(state.tracer.attr("lock")));
  if (auto traced_meanwhile = state.cache.find(hash, call)) return traced_meanwhile;
  const nb::object traced = call_tracer(state, "specialize", arguments);
  auto specialization = std::make_shared<const Specialization>(traced, call);
  if (nb::cast<bool>(traced.attr("reusable"))) state.cache.insert(hash, specialization);
  return specialization;
}

PyObject* vectorcall(PyObject* self, PyObject* const* values, size_t count_and_flags, PyObject* keyword_names) {
  return returning_to_python([&] {
    State& state = *as_jitted(self).state;
    const size_t count = PyVectorcall_NARGS(count_and_flags);
    const size_t keyword_count = keyword_names == nullptr ? 0 : PyTuple_Size(keyword_names);
    const Arguments arguments{{values, count}, {values + count, keyword_count}, keyword_names};
    if (is_tracing) return call_tracer(state, "inline", arguments);

    Call call;
    read_arguments(arguments, state.static_parameters, call);
    const uint64_t hash = hash_signature(call);
    std::shared_ptr<const Specialization> specialization = state.cache.find(hash, call);
    if (!specialization) specialization = specialize(state, arguments, hash, call);
    return specialization->run(call);
  });
}

/// `Jitted(tracer)`
PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) {
  return returning_to_python([&] {
    auto state = std::make_unique<State>();
    state->tracer = nb::handle(arguments)[0];
    state->static_parameters = {nb::cast<std::vector<size_t>>(state->tracer.attr("static_positions")),
                                nb::cast<std::vector<nb::object>>(state->tracer.attr("static_names"))};
    nb::object self = checked(PyType_GenericAlloc(type, 0));
    as_jitted(self.ptr()).vectorcall = vectorcall;
    as_jitted(self.ptr()).state = state.release();
    return self;
  });
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  const Jitted& jitted = as_jitted(self);
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(jitted.dict);
  if (jitted.state == nullptr) return 0;
  Py_VISIT(jitted.state->tracer.ptr());
  return jitted.state->cache.traverse(visit, arg);
}

int clear(PyObject* self) {
  Jitted& jitted = as_jitted(self);
  Py_CLEAR(jitted.dict);
  jitted.state->cache.clear();
  const nb::object retired = std::exchange(jitted.state->tracer, nb::none());
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  if (as_jitted(self).weak_references != nullptr) PyObject_ClearWeakRefs(self);
  clear(self);
  delete as_jitted(self).state;
  PyObject_GC_Del(self);
  Py_DECREF(type);
}

template <typename... Values>
PyObject* ask_tracer(PyObject* self, const char* method, Values... values) {
  return returning_to_python(
      [&] { return call_python(as_jitted(self).state->tracer.attr(method), nb::handle(self), nb::handle(values)...); });
}

PyObject* get(PyObject* self, PyObject* instance, PyObject* /*owner*/) {
  return instance == nullptr || instance == Py_None ? Py_NewRef(self) : ask_tracer(self, "bind", instance);
}

PyObject* represent(PyObject* self) { return ask_tracer(self, "describe"); }
PyObject* reduce(PyObject* self, PyObject* /*unused*/) { return ask_tracer(self, "reduce"); }

template <typename Pointer>
PyType_Slot slot(int id, Pointer pointer) {
  return {id, reinterpret_cast<void*>(pointer)};
}

nb::object make_type() {
  static auto members = std::to_array<PyMemberDef>({
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Jitted, vectorcall), READONLY},
      {"__dictoffset__", T_PYSSIZET, offsetof(Jitted, dict), READONLY},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(Jitted, weak_references), READONLY},
      {},
  });
  static auto properties = std::to_array<PyGetSetDef>({{"__dict__", PyObject_GenericGetDict}, {}});
  static auto methods = std::to_array<PyMethodDef>({{"__reduce__", reduce, METH_NOARGS}, {}});
  auto slots = std::to_array<PyType_Slot>({
      slot(Py_tp_new, create),
      slot(Py_tp_dealloc, destroy),
      slot(Py_tp_traverse, traverse),
      slot(Py_tp_clear, clear),
      slot(Py_tp_call, PyVectorcall_Call),
      slot(Py_tp_descr_get, get),
      slot(Py_tp_repr, represent),
      slot(Py_tp_members, members.data()),
      slot(Py_tp_getset, properties.data()),
      slot(Py_tp_methods, methods.data()),
      {},
  });
  // As a method descriptor, it is called as `object.method(x)` with no bound method in between.
  PyType_Spec spec{"thor._thor.Jitted", sizeof(Jitted), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                       Py_TPFLAGS_IMMUTABLETYPE,
                   slots.data()};
  return checked(PyType_FromSpec(&spec));
}

}  // namespace

void bind_jitted(nb::module_& module) {
  module.attr("Jitted") = make_type();
  // For those who look a special method up, as torch.compile does. Python itself keeps to the slots.
  module.def("set_special_method", [type = nb::handle(module.attr("Jitted"))](nb::handle name, nb::handle method) {
    checked(PyObject_GenericGetDict(type.ptr(), nullptr))[name] = method;
    PyType_Modified(reinterpret_cast<PyTypeObject*>(type.ptr()));
  });
  module.def("set_tracing", [](bool tracing) { is_tracing = tracing; });
  module.def("set_stand_in_type", &set_stand_in_type);

  nb::enum_<Guards::Fetch>(module, "Fetch")
      .value("attribute", Guards::Fetch::Attribute)
      .value("item", Guards::Fetch::Item)
      .value("itself", Guards::Fetch::Itself);
  nb::enum_<Guards::Test>(module, "Test")
      .value("missing", Guards::Test::Missing)
      .value("identical", Guards::Test::Identical)
      .value("equal", Guards::Test::Equal)
      .value("type", Guards::Test::Type)
      .value("length", Guards::Test::Length)
      .value("keys", Guards::Test::Keys)
      .value("repeat", Guards::Test::Repeat)
      .value("array", Guards::Test::Array);
  nb::enum_<Result::Kind>(module, "ResultKind")
      .value("constant", Result::Kind::Constant)
      .value("operand", Result::Kind::Operand)
      .value("scalar", Result::Kind::Scalar)
      .value("float", Result::Kind::Float)
      .value("view", Result::Kind::View)
      .value("tuple", Result::Kind::Tuple)
      .value("list", Result::Kind::List)
      .value("dict", Result::Kind::Dict)
      .value("apply", Result::Kind::Apply);
}

}  // namespace thor::python
