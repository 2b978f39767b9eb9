// A Lock as JavaScript sees it: it runs on the calling thread or on a pool thread, and may be
// abandoned while it runs.
#pragma once

#include "lock.h"
#include "pool.h"

namespace kernlock {

class Slot final : public Job, private Receiver {
 public:
  // Called on the pool thread, under the mutex, when an order is done or about to be.
  struct Listener {
    void (*notify)(void* context, uint32_t ticket);
    void* context;
    uint32_t ticket;  // 0 for an owner that sleeps on the result.
  };

  explicit Slot(Lock* lock) : lock_(lock) {}
  ~Slot() override;

  Lock& lock() { return *lock_; }
  Status runHere(Order order);
  Status start(Order order, Listener listener);
  // The started order's result, or kRunning.
  Status result() const { return result_.load(std::memory_order_acquire); }
  void cancel(bool withLastTry);
  // Deletes the slot: now, or on its thread when the running order ends.
  void abandon();

  // Whether `other` holds what this slot last asked for, or with `orAwaits` is waiting for it.
  bool isBlockedBy(const os::Exclusive&, const Slot& other, bool orAwaits) const;

  // Keeps a directory's mtime fresh until the next call. kNoFile only stops that.
  Status keepFresh(os::File directory);

 private:
  void expectGrant() override;
  void run() override;
  bool deliver(const os::Exclusive&) override;
  void discard() override;
  bool isCancelled() const override { return lock_->cancelled; }
  void noteState();

  Lock* lock_;
  Order order_ = {};
  Listener listener_ = {};
  Status pending_ = kOk;
  std::atomic<Status> result_{kOk};
  std::atomic<bool> withLastTry_{false};
  os::File refreshed_ = os::kNoFile;

  // Guarded by the mutex while an order runs on a pool thread.
  bool abandoned_ = false;
  bool held_ = false;
  Fingerprint fingerprint_;
};

}  // namespace kernlock
