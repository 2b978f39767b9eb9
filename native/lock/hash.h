// Every version of kernlock must agree on these: see docs/formats.md.
#pragma once

#include <cstdint>

namespace kernlock {

// 64-bit FNV-1a.
struct Hash {
  uint64_t value = 0xCBF29CE484222325;

  Hash with(const char* from, const char* to) const {
    Hash next = *this;
    for (; from < to; from++)
      next.value = (next.value ^ static_cast<uint8_t>(*from)) * 0x100000001B3;
    return next;
  }

  // Its eight bytes, the lowest first.
  Hash with(uint64_t number) const {
    char bytes[8];
    for (int i = 0; i < 8; i++) bytes[i] = static_cast<char>(number >> 8 * i);
    return with(bytes, bytes + 8);
  }

  // FNV's own high bits hardly depend on the last bytes.
  int64_t top(int bits) const {
    return static_cast<int64_t>((value ^ value >> 32) * 0x9E3779B97F4A7C15 >> (64 - bits));
  }
};

}  // namespace kernlock
