#include "tensors.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <utility>
#include <vector>

#include "gil.h"
#include "gpu_array.h"

namespace thor::python {
namespace {

/// Set once, by `thor._array.native`, and never released.
nb::handle tensor_type;
nb::handle source_type;
nb::handle serials;

struct Names {
  nb::handle array = interned("array");
  nb::handle attributes = interned("attributes");
  nb::handle base = interned("_base");
  nb::handle dtype = interned("dtype");
  nb::handle memory = interned("_memory");
  nb::handle node = interned("_node");
  nb::handle offset = interned("_offset");
  nb::handle operands = interned("operands");
  nb::handle seen = interned("_seen");
  nb::handle serial = interned("serial");
  nb::handle shape = interned("shape");
  nb::handle strides = interned("_strides");
  nb::handle writeable = interned("_writeable");
};

const Names& names() {
  static const Names all;
  return all;
}

nb::object root_of(nb::handle tensor) {
  nb::object base = nb::getattr(tensor, names().base);
  return base.is_none() ? nb::borrow(tensor) : std::move(base);
}

/// How many references to its root's `node` are a view's own, and so stand for no expression.
Py_ssize_t references_from_view(nb::handle view, nb::handle node) {
  if (!nb::getattr(view, names().seen).is(node)) return 0;
  const nb::object own = nb::getattr(view, names().node);
  if (own.is(node)) return 2;
  const auto operands = nb::borrow<nb::tuple>(nb::getattr(own, names().operands));
  return Py_REFCNT(own.ptr()) == 2 && operands.size() == 1 && operands[0].is(node) ? 2 : 1;
}

/// Makes objects like a model, without running its class's `__init__`.
class Blueprint {
 public:
  Blueprint() = default;
  /// `description` is the class, and the name and value of each slot that every copy shares.
  explicit Blueprint(nb::handle description) : type_(description[0]), slots_(nb::cast<Slots>(description[1])) {}

  bool is_empty() const { return !type_.is_valid(); }

  nb::object make(std::initializer_list<std::pair<nb::handle, nb::handle>> own_slots) const {
    nb::object made = checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type_.ptr()), 0));
    for (const auto& [name, value] : slots_) nb::setattr(made, name, value);
    for (const auto& [name, value] : own_slots) nb::setattr(made, name, value);
    return made;
  }

 private:
  using Slots = std::vector<std::pair<nb::object, nb::object>>;

  nb::object type_;
  Slots slots_;
};

/// Wraps one result of a trace, whose dtype, layout and device are the same in every call.
class TensorMaker {
 public:
  nb::object make(nb::handle array) {
    if (tensor_.is_empty()) {
      const nb::object parts = call_python(nb::module_::import_("thor._array.native").attr("blueprints"), array);
      source_ = Blueprint(parts[0]);
      node_ = Blueprint(parts[1]);
      tensor_ = Blueprint(parts[2]);
    }
    const nb::object source = source_.make({{names().array, array}});
    const nb::object node =
        node_.make({{names().attributes, source}, {names().serial, checked(PyIter_Next(serials.ptr()))}});
    return tensor_.make({{names().node, node}, {names().memory, array}});
  }

 private:
  Blueprint source_;
  Blueprint node_;
  Blueprint tensor_;
};

}  // namespace

nb::object memory_of_tensor(nb::handle object) {
  if (!object.type().is(tensor_type)) return {};
  const nb::object root = root_of(object);
  const nb::object source = nb::getattr(nb::getattr(root, names().node), names().attributes);
  nb::object memory = nb::getattr(root, names().memory);
  if (!source.type().is(source_type) || !nb::getattr(source, names().array).is(memory)) return {};
  const bool writeable = nb::getattr(object, names().writeable).is(Py_True);
  if (root.is(object) && writeable) return memory;
  const nb::object node = nb::getattr(object, names().node);
  const nb::object shape = nb::getattr(node, names().shape);
  const bool of_parts =
      !nb::getattr(node, names().dtype).is(nb::getattr(nb::getattr(root, names().node), names().dtype));
  const nb::object strides = root.is(object) ? nb::getattr(memory, "strides") : nb::getattr(object, names().strides);
  const Layout layout{nb::cast<std::vector<npy_intp>>(shape), nb::cast<std::vector<npy_intp>>(strides)};
  return make_view(memory, nb::cast<npy_intp>(nb::getattr(object, names().offset)), layout, writeable, of_parts);
}

bool is_unshared_tensor(nb::handle object) {
  if (!object.type().is(tensor_type)) return false;
  const nb::object root = root_of(object);
  const nb::object node = nb::getattr(root, names().node);
  const nb::object source = nb::getattr(node, names().attributes);
  const Py_ssize_t from_view = root.is(object) ? 0 : references_from_view(object, node);
  // Each is also held by its owner and by this function.
  return source.type().is(source_type) && Py_REFCNT(node.ptr()) == 2 + from_view && Py_REFCNT(source.ptr()) == 2;
}

void bind_tensors(nb::module_& module) {
  nb::class_<TensorMaker>(module, "TensorMaker").def(nb::init<>()).def("__call__", &TensorMaker::make);
  module.def("set_tensor_types", [](nb::handle tensor, nb::handle source, nb::handle counter) {
    tensor_type = tensor.inc_ref();
    source_type = source.inc_ref();
    serials = counter.inc_ref();
  });
}

}  // namespace thor::python
