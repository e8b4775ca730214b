#include "specialization.h"

#include <nanobind/stl/vector.h>

#include <algorithm>

#include "gil.h"
#include "signature.h"
#include "tensors.h"

namespace thor::python {

Specialization::Specialization(nb::handle traced, Call& call)
    : words_(call.words),
      guards_(traced.attr("guards"), owner_),
      written_(nb::cast<std::vector<size_t>>(traced.attr("written"))),
      sources_(nb::cast<std::vector<size_t>>(traced.attr("sources"))),
      result_(traced.attr("result"), owner_) {
  const auto keep = [&](nb::handle object) {
    owner_.append(object);
    return object;
  };
  for (const nb::handle value : call.statics) {
    const nb::object weak = nb::steal(is_known_by_identity(value) ? PyWeakref_NewRef(value.ptr(), nullptr) : nullptr);
    PyErr_Clear();  // Not every type has weak references.
    statics_.push_back({keep(weak.is_valid() ? nb::handle(weak) : value), weak.is_valid()});
  }
  for (const nb::handle constant : traced.attr("constants")) constants_.push_back(keep(constant));
  keep(traced.attr("types"));  // The signature holds their addresses.
  program_ = nb::cast<const Program*>(keep(traced.attr("program")));
  for (const size_t operand : nb::cast<std::vector<size_t>>(traced.attr("pinned")))
    pinned_.emplace_back(operand, call.operands.at(operand).value);

  Words unused;
  for (const nb::handle array : traced.attr("captured")) call.try_add_array(array, unused);
  overlaps_ = find_overlaps(call);
}

bool Specialization::Static::matches(nb::handle value) const {
  return is_weak ? checked(PyObject_CallNoArgs(object.ptr())).is(value) : same_value(value, object);
}

bool Specialization::accept(Call& call) const {
  if (call.words != words_ || !std::ranges::equal(statics_, call.statics, &Static::matches)) return false;
  for (const auto& [operand, bits] : pinned_)
    if (call.operands[operand].value != bits) return false;
  const size_t argument_count = call.operands.size();
  if ((guards_.empty() || guards_.hold(call)) && (written_.empty() || find_overlaps(call) == overlaps_)) return true;
  call.operands.resize(argument_count);
  return false;
}

nb::object Specialization::run(Call& call) const {
  for (const size_t operand : written_) {
    const Operand& target = call.operands[operand];
    if (!target.origin.is(target.array) && !is_unshared_tensor(target.origin))
      call_python(nb::module_::import_("thor._foreign").attr("before_write"), target.origin);
  }
  for (const nb::handle constant : constants_) call.add_array(nb::borrow(constant));
  if (program_ != nullptr) program_->run(call, sources_);
  return result_.build(call);
}

std::vector<Specialization::Overlap> Specialization::find_overlaps(const Call& call) const {
  struct Span {
    Footprint bytes;
    size_t operand = 0;
    bool is_written = false;
  };
  std::vector<Span> spans;
  spans.reserve(call.operands.size());
  for (const Operand& operand : call.operands) spans.push_back({operand.footprint(), spans.size()});
  for (const size_t written : written_) spans[written].is_written = true;
  std::ranges::sort(spans, {}, [](const Span& span) { return span.bytes.low; });

  std::vector<Overlap> overlaps;
  const auto note = [&](const Span& target, const Span& other) {
    if (target.is_written)
      overlaps.emplace_back(target.operand, other.operand, other.bytes.first_element - target.bytes.first_element);
  };
  for (auto first = spans.begin(); first != spans.end(); ++first) {
    for (auto second = first + 1; second != spans.end() && first->bytes.overlaps(second->bytes); ++second) {
      note(*first, *second);
      note(*second, *first);
    }
  }
  std::ranges::sort(overlaps);
  return overlaps;
}

}  // namespace thor::python
