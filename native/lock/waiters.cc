#include "waiters.h"

#include <atomic>

namespace kernlock {
namespace {

// A number has, from the top: one bit for a reader, the pid namespace, the pid and a count.
constexpr int kCountBits = 5, kPidBits = 22, kNamespaceBits = 6, kNameBits = 27;
constexpr int64_t kReader = int64_t{1} << (kNamespaceBits + kPidBits + kCountBits);
constexpr int64_t kFirstByte = int64_t{3} << 61;

constexpr os::Microseconds kLongestAbsence = 50'000;
constexpr os::Microseconds kAbsenceKeptFor = 2'000'000, kStopKeptFor = 100'000;

int64_t lowBits(uint64_t value, int count) {
  return static_cast<int64_t>(value & ((uint64_t{1} << count) - 1));
}

// What this process has lately seen of other waiters. Guarded by the mutex.
struct Absence {
  int64_t number;
  os::Microseconds total;
  os::Microseconds keptUntil;
} absences[16];

// A new entry takes the place of the one that would be forgotten first.
Absence& absenceOf(const os::Exclusive&, int64_t number) {
  os::Microseconds now = os::now();
  Absence* first = absences;
  for (Absence& absence : absences) {
    if (absence.number == number && absence.keptUntil > now) return absence;
    if (absence.keptUntil < first->keptUntil) first = &absence;
  }
  return *first = {number, 0, 0};
}

void note(int64_t number, os::Microseconds duration, os::Microseconds keptFor) {
  os::Exclusive exclusive;
  Absence& absence = absenceOf(exclusive, number);
  absence.total += duration;
  if (absence.keptUntil == 0) absence.keptUntil = os::now() + keptFor;
}

}  // namespace

Waiter Waiter::create(Mode mode) {
  static std::atomic<unsigned> count;
  int64_t process =
      lowBits(os::pidNamespace(), kNamespaceBits) << kPidBits | lowBits(os::processId(), kPidBits);
  return {(mode == Mode::kShared ? kReader : 0) | process << kCountBits |
          lowBits(count++, kCountBits)};
}

int64_t Waiter::firstByte(Hash name) { return kFirstByte + name.top(kNameBits) * 2 * kReader; }

os::Range Waiter::numbersOf(Mode mode) {
  return {mode == Mode::kShared ? kReader : 0, mode == Mode::kUnlock ? 2 * kReader : kReader};
}

bool Waiter::isReader() const { return number >= kReader; }

int Waiter::pid() const {
  uint64_t space = number >> (kPidBits + kCountBits);
  if (lowBits(space ^ os::pidNamespace(), kNamespaceBits) != 0) return 0;
  return static_cast<int>(lowBits(number >> kCountBits, kPidBits));
}

bool Waiter::isPaused() const {
  if (absenceOf(os::Exclusive(), number).total >= kLongestAbsence) return true;
  if (pid() == 0 || !os::isStopped(pid())) return false;
  note(number, kLongestAbsence, kStopKeptFor);
  return true;
}

void Waiter::noteAbsence(os::Microseconds duration) const {
  note(number, duration, kAbsenceKeptFor);
}

}  // namespace kernlock
