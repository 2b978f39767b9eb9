#include "slot.h"

#include <algorithm>

#include "refresher.h"

namespace kernlock {

Slot::~Slot() {
  keepFresh(os::kNoFile);
  delete lock_;
}

Status Slot::runHere(Order order) {
  order_ = order;
  lock_->cancelled.store(false, std::memory_order_relaxed);
  Status status = lock_->perform(order);
  noteState();
  return status;
}

Status Slot::start(Order order, Listener listener) {
  if (order.action == Action::kWait) lock_->expectWait();
  os::Exclusive exclusive;
  order_ = order;
  order_.receiver = this;
  listener_ = listener;
  lock_->cancelled = false;
  Status status = startJob(exclusive, this);
  result_ = status == kOk ? kRunning : status;
  return result_;
}

void Slot::cancel(bool withLastTry) {
  os::Exclusive exclusive;
  withLastTry_ = withLastTry;
  lock_->cancelled = true;
  interruptJob(exclusive, this);
}

void Slot::abandon() {
  if (result() == kRunning) {
    cancel(false);
    os::Exclusive exclusive;
    abandoned_ = result() == kRunning;
    if (abandoned_) return;
  }
  delete this;
}

void Slot::expectGrant() {
  os::Exclusive exclusive;
  if (!abandoned_ && listener_.ticket != 0) listener_.notify(listener_.context, listener_.ticket);
}

void Slot::run() {
  pending_ = lock_->perform(order_);
  if (pending_ != kCancelled || order_.action != Action::kWait || !withLastTry_) return;
  // If this process was paused past its deadline, the holder may be long gone.
  lock_->cancelled = false;
  pending_ = lock_->perform({Action::kTry, order_.mode, true});
}

bool Slot::deliver(const os::Exclusive&) {
  if (abandoned_) return false;
  noteState();
  // The owner may delete the slot as soon as it sees the result.
  Listener listener = listener_;
  result_.store(pending_, std::memory_order_release);
  listener.notify(listener.context, listener.ticket);
  return true;
}

// The grant may have raced the cancel.
void Slot::discard() {
  bool takes = order_.action == Action::kTry || order_.action == Action::kWait;
  if (takes && pending_ == kOk) lock_->undo();
  delete this;
}

void Slot::noteState() {
  held_ = lock_->isHeld();
  fingerprint_.clear();
  lock_->addKeysTo(&fingerprint_);
}

bool Slot::isBlockedBy(const os::Exclusive&, const Slot& other, bool orAwaits) const {
  bool awaits = orAwaits && other.order_.action == Action::kWait && other.result() == kRunning;
  if (&other == this || !(other.held_ || awaits)) return false;
  if (order_.mode == Mode::kShared && other.order_.mode == Mode::kShared) return false;
  const Fingerprint& theirs = other.fingerprint_;
  return std::find_first_of(theirs.begin(), theirs.end(), fingerprint_.begin(),
                            fingerprint_.end()) != theirs.end();
}

Status Slot::keepFresh(os::File directory) {
  if (refreshed_ != os::kNoFile) stopRefreshing(refreshed_);
  refreshed_ = os::kNoFile;
  if (directory == os::kNoFile) return kOk;
  os::File copy;
  Status status = os::duplicate(directory, &copy);
  if (status != kOk) return status;
  status = startRefreshing(copy);
  if (status == kOk) {
    refreshed_ = copy;
  } else {
    os::close(copy);
  }
  return status;
}

}  // namespace kernlock
