#include "results.h"

#include <nanobind/stl/vector.h>

#include "gil.h"

namespace thor::python {

Result::Result(nb::handle recipe, nb::list& owner)
    : kind_(nb::cast<Kind>(recipe.attr("kind"))),
      object_(recipe.attr("object")),
      operand_(nb::cast<size_t>(recipe.attr("operand"))),
      byte_offset_(nb::cast<npy_intp>(recipe.attr("offset"))),
      layout_{nb::cast<std::vector<npy_intp>>(recipe.attr("shape")),
              nb::cast<std::vector<npy_intp>>(recipe.attr("strides"))},
      writeable_(nb::cast<bool>(recipe.attr("writeable"))),
      of_parts_(nb::cast<bool>(recipe.attr("of_parts"))) {
  owner.append(object_);
  for (const nb::handle child : recipe.attr("children")) children_.emplace_back(child, owner);
}

nb::object Result::build(Call& call) const {
  switch (kind_) {
    case Kind::Constant: return nb::borrow(object_);
    case Kind::Operand: return call.operands[operand_].origin;
    case Kind::Scalar: {
      PyArrayObject* const array = as_array(call.operands[operand_].array);
      return checked(PyArray_ToScalar(PyArray_DATA(array), array));
    }
    case Kind::Float: return nb::float_(*static_cast<const double*>(call.operands[operand_].data()));
    case Kind::View: return make_view(call.operands[operand_].array, byte_offset_, layout_, writeable_, of_parts_);
    case Kind::Tuple: return build_tuple(call);
    case Kind::List: return checked(PySequence_List(build_tuple(call).ptr()));
    case Kind::Dict: {
      nb::dict result;
      for (size_t k = 0; k < children_.size(); k += 2) result[children_[k].build(call)] = children_[k + 1].build(call);
      return result;
    }
    case Kind::Apply: {
      if (children_.size() == 1) {  // The usual case needs no tuple.
        const nb::object argument = children_[0].build(call);
        return checked(
            sleeping_at_exit([&] { return PyObject_CallFunctionObjArgs(object_.ptr(), argument.ptr(), nullptr); }));
      }
      const nb::object arguments = build_tuple(call);
      return checked(sleeping_at_exit([&] { return PyObject_CallObject(object_.ptr(), arguments.ptr()); }));
    }
  }
  return nb::none();
}

nb::object Result::build_tuple(Call& call) const {
  nb::object tuple = checked(PyTuple_New(std::ssize(children_)));
  for (Py_ssize_t k = 0; k < std::ssize(children_); ++k)
    PyTuple_SetItem(tuple.ptr(), k, children_[k].build(call).release().ptr());
  return tuple;
}

}  // namespace thor::python
