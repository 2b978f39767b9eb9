// Runs the two small programs that a Mach-O file carries for dyld.
#include "fixups.h"

#include <dlfcn.h>

#include <cstring>

#include "../model.h"

namespace model {
namespace {

// An unsigned LEB128. A step backwards is written as a number that wraps around.
uint64_t readNumber(Opcodes& opcodes) {
  uint64_t number = 0;
  for (int shift = 0;; shift += 7) {
    uint8_t byte = *opcodes.next++;
    number |= static_cast<uint64_t>(byte & 0x7F) << shift;
    if (!(byte & 0x80)) return number;
  }
}

// The pointer that a program changes next.
struct Cursor {
  uintptr_t address = 0;

  void moveTo(const uint8_t* segment, uint64_t offset) {
    address = reinterpret_cast<uintptr_t>(segment) + offset;
  }

  // Changes `count` pointers that have `gap` bytes after each.
  template <class Change>
  void apply(Change change, uint64_t count = 1, uint64_t gap = 0) {
    for (; count > 0; count--, address += sizeof(void*) + gap) {
      change(*reinterpret_cast<uintptr_t*>(address));
    }
  }
};

// Node-API is the running Node's own. All else must be in one of the model's tables.
void* resolve(const char* symbol) {
  const char* name = symbol + (symbol[0] == '_');
  bool isNodeApi = strncmp(name, "napi_", 5) == 0 || strncmp(name, "node_api_", 9) == 0;
  return isNodeApi ? dlsym(RTLD_DEFAULT, name) : findCall(name);
}

void runBinds(const Image& image, Opcodes opcodes, std::string& missing) {
  Cursor cursor;
  void* target = nullptr;
  auto write = [&](uintptr_t& pointer) { pointer = reinterpret_cast<uintptr_t>(target); };
  while (opcodes.next < opcodes.end) {
    uint8_t byte = *opcodes.next++;
    uint8_t operand = byte & DARWIN(BIND_IMMEDIATE_MASK);
    switch (byte & DARWIN(BIND_OPCODE_MASK)) {
      case DARWIN(BIND_OPCODE_DONE):  // It also ends each lazy bind.
      case DARWIN(BIND_OPCODE_SET_DYLIB_ORDINAL_IMM):
      case DARWIN(BIND_OPCODE_SET_DYLIB_SPECIAL_IMM):
        break;
      case DARWIN(BIND_OPCODE_SET_TYPE_IMM):
        if (operand != DARWIN(BIND_TYPE_POINTER)) unmodelled("bind type %d", operand);
        break;
      case DARWIN(BIND_OPCODE_SET_SYMBOL_TRAILING_FLAGS_IMM): {
        auto* symbol = reinterpret_cast<const char*>(opcodes.next);
        opcodes.next += strlen(symbol) + 1;
        target = resolve(symbol);
        if (!target) missing.append(" ").append(symbol + 1);
        break;
      }
      case DARWIN(BIND_OPCODE_SET_SEGMENT_AND_OFFSET_ULEB):
        cursor.moveTo(image.segments.at(operand), readNumber(opcodes));
        break;
      case DARWIN(BIND_OPCODE_ADD_ADDR_ULEB):
        cursor.address += readNumber(opcodes);
        break;
      case DARWIN(BIND_OPCODE_DO_BIND):
        cursor.apply(write);
        break;
      case DARWIN(BIND_OPCODE_DO_BIND_ADD_ADDR_ULEB):
        cursor.apply(write, 1, readNumber(opcodes));
        break;
      case DARWIN(BIND_OPCODE_DO_BIND_ADD_ADDR_IMM_SCALED):
        cursor.apply(write, 1, operand * sizeof(void*));
        break;
      case DARWIN(BIND_OPCODE_DO_BIND_ULEB_TIMES_SKIPPING_ULEB): {
        uint64_t count = readNumber(opcodes);
        cursor.apply(write, count, readNumber(opcodes));
        break;
      }
      default:
        unmodelled("bind opcode %#x", byte);
    }
  }
}

}  // namespace

void rebase(const Image& image, Opcodes opcodes) {
  Cursor cursor;
  auto slide = [&](uintptr_t& pointer) { pointer += reinterpret_cast<uintptr_t>(image.base); };
  while (opcodes.next < opcodes.end) {
    uint8_t byte = *opcodes.next++;
    uint8_t operand = byte & DARWIN(REBASE_IMMEDIATE_MASK);
    switch (byte & DARWIN(REBASE_OPCODE_MASK)) {
      case DARWIN(REBASE_OPCODE_DONE):
        return;
      case DARWIN(REBASE_OPCODE_SET_TYPE_IMM):
        if (operand != DARWIN(REBASE_TYPE_POINTER)) unmodelled("rebase type %d", operand);
        break;
      case DARWIN(REBASE_OPCODE_SET_SEGMENT_AND_OFFSET_ULEB):
        cursor.moveTo(image.segments.at(operand), readNumber(opcodes));
        break;
      case DARWIN(REBASE_OPCODE_ADD_ADDR_ULEB):
        cursor.address += readNumber(opcodes);
        break;
      case DARWIN(REBASE_OPCODE_ADD_ADDR_IMM_SCALED):
        cursor.address += operand * sizeof(void*);
        break;
      case DARWIN(REBASE_OPCODE_DO_REBASE_IMM_TIMES):
        cursor.apply(slide, operand);
        break;
      case DARWIN(REBASE_OPCODE_DO_REBASE_ULEB_TIMES):
        cursor.apply(slide, readNumber(opcodes));
        break;
      case DARWIN(REBASE_OPCODE_DO_REBASE_ADD_ADDR_ULEB):
        cursor.apply(slide, 1, readNumber(opcodes));
        break;
      case DARWIN(REBASE_OPCODE_DO_REBASE_ULEB_TIMES_SKIPPING_ULEB): {
        uint64_t count = readNumber(opcodes);
        cursor.apply(slide, count, readNumber(opcodes));
        break;
      }
      default:
        unmodelled("rebase opcode %#x", byte);
    }
  }
}

void bind(const Image& image, std::initializer_list<Opcodes> programs) {
  std::string missing;
  for (Opcodes opcodes : programs) runBinds(image, opcodes, missing);
  if (!missing.empty()) unmodelled("the imports%s", missing.c_str());
}

}  // namespace model
