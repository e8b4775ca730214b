#pragma once

namespace thor::cpu {

/// While one exists, `host_is_amd` gives this thread its answer, so that a plan can be made for another machine.
class AssumedVendor {
 public:
  explicit AssumedVendor(bool is_amd);
  ~AssumedVendor();
  AssumedVendor(const AssumedVendor&) = delete;
  AssumedVendor& operator=(const AssumedVendor&) = delete;

  static AssumedVendor* current();

  bool answer_is_amd() {
    was_asked_ = true;
    return is_amd_;
  }
  bool was_asked() const { return was_asked_; }

 private:
  bool is_amd_;
  bool was_asked_ = false;
  AssumedVendor* outer_;
};

}  // namespace thor::cpu
