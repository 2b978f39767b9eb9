#include "waiting.h"

namespace kernlock::os {
namespace {

constexpr DWORD kLongestPauseMs = 16;

enum Purpose : wchar_t { kBell = L'b', kReaderMark = L'r', kWriterMark = L'w' };

// All sessions share it, since a service and a user's shell may want the same lock.
struct EventName {
  wchar_t text[56] = L"Global\\kernlock-";

  EventName(File file, Purpose purpose) {
    Identity identity;
    identify(file, &identity);
    wchar_t* next = text + lstrlenW(text);
    *next++ = purpose;
    for (uint64_t number : {identity.device, identity.inode}) {
      for (int shift = 60; shift >= 0; shift -= 4) {
        *next++ = L"0123456789abcdef"[number >> shift & 15];
      }
    }
  }
};

Purpose markOf(Mode mode) { return mode == Mode::kShared ? kReaderMark : kWriterMark; }

}  // namespace

void Bell::ring(File file) {
  HANDLE event = OpenEventW(EVENT_MODIFY_STATE, FALSE, EventName(file, kBell).text);
  if (!event) return;
  SetEvent(event);
  CloseHandle(event);
}

// Null if another user's waiter made the bell.
Bell::Bell(File file) : event_(CreateEventW(nullptr, FALSE, FALSE, EventName(file, kBell).text)) {}

Bell::~Bell() {
  if (event_) CloseHandle(event_);
}

bool Bell::sleep() {
  DWORD cause = event_ ? WaitForSingleObjectEx(event_, pauseMs_, TRUE) : SleepEx(pauseMs_, TRUE);
  if (pauseMs_ < kLongestPauseMs) pauseMs_ *= 2;
  return cause != WAIT_IO_COMPLETION;
}

WaiterMark::WaiterMark(File file, Mode mode)
    : event_(CreateEventW(nullptr, FALSE, FALSE, EventName(file, markOf(mode)).text)) {}

WaiterMark::~WaiterMark() {
  if (event_) CloseHandle(event_);
}

bool WaiterMark::exists(File file, Mode mode) {
  HANDLE event = OpenEventW(SYNCHRONIZE, FALSE, EventName(file, markOf(mode)).text);
  if (event) CloseHandle(event);
  return event != nullptr;
}

bool isAwaitedByWriter(File file) { return WaiterMark::exists(file, Mode::kExclusive); }

}  // namespace kernlock::os
