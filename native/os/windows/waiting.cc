#include "waiting.h"

namespace kernlock::os {
namespace {

constexpr DWORD kLongestPauseMs = 16;

struct BellName {
  wchar_t text[48] = L"Local\\kernlock-";

  explicit BellName(File file) {
    Identity identity;
    identify(file, &identity);
    wchar_t* next = text + lstrlenW(text);
    for (uint64_t number : {identity.device, identity.inode}) {
      for (int shift = 60; shift >= 0; shift -= 4) {
        *next++ = L"0123456789abcdef"[number >> shift & 15];
      }
    }
  }
};

}  // namespace

void Bell::ring(File file) {
  HANDLE event = OpenEventW(EVENT_MODIFY_STATE, FALSE, BellName(file).text);
  if (!event) return;
  SetEvent(event);
  CloseHandle(event);
}

// Null if another user's waiter made the bell.
Bell::Bell(File file) : event_(CreateEventW(nullptr, FALSE, FALSE, BellName(file).text)) {}

Bell::~Bell() {
  if (event_) CloseHandle(event_);
}

bool Bell::sleep() {
  DWORD cause = event_ ? WaitForSingleObjectEx(event_, pauseMs_, TRUE) : SleepEx(pauseMs_, TRUE);
  if (pauseMs_ < kLongestPauseMs) pauseMs_ *= 2;
  return cause != WAIT_IO_COMPLETION;
}

}  // namespace kernlock::os
