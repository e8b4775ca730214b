#include "cpu/assumed_vendor.h"

#include <utility>

namespace thor::cpu {
namespace {

thread_local AssumedVendor* innermost = nullptr;

}  // namespace

AssumedVendor::AssumedVendor(bool is_amd) : is_amd_(is_amd), outer_(std::exchange(innermost, this)) {}
AssumedVendor::~AssumedVendor() { innermost = outer_; }
AssumedVendor* AssumedVendor::current() { return innermost; }

}  // namespace thor::cpu
