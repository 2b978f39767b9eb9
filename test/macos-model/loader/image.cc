// Maps a Mach-O bundle for arm64. The layouts are those of <mach-o/loader.h> and <mach-o/nlist.h>.
#include "image.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <iterator>
#include <list>
#include <mutex>

#include "../model.h"
#include "fixups.h"

namespace model {
namespace {

struct Header {
  uint32_t magic, cpu, cpuVariant, fileType, commandCount, commandBytes, flags, reserved;
};
struct Command {
  uint32_t kind, size;
};
struct Segment : Command {
  char name[16];
  uint64_t address, memorySize, fileOffset, fileSize;
  uint32_t maxProtection, protection, sectionCount, flags;
};
struct Section {
  char name[16], segmentName[16];
  uint64_t address, size;
  uint32_t offset, alignment, relocationOffset, relocationCount, flags, reserved[3];
};
struct Extent {
  uint32_t offset, size;
};
struct DyldInfo : Command {
  Extent rebases, binds, weakBinds, lazyBinds, exports;
};
struct SymbolTable : Command {
  uint32_t offset, count;
  Extent names;
};
struct Symbol {
  uint32_t nameOffset;
  uint8_t type, section;
  uint16_t description;
  uint64_t address;
};

struct Commands {
  std::vector<const Segment*> segments;
  const DyldInfo* dyldInfo = nullptr;
  const SymbolTable* symbols = nullptr;
};

std::mutex imagesMutex;
auto& images = *new std::list<Image>;

void refuseInitializers(const Segment& segment) {
  auto* sections = reinterpret_cast<const Section*>(&segment + 1);
  for (const Section* section = sections; section < sections + segment.sectionCount; section++) {
    long type = section->flags & DARWIN(SECTION_TYPE);
    if (type == DARWIN(S_MOD_INIT_FUNC_POINTERS) || type == DARWIN(S_INIT_FUNC_OFFSETS)) {
      unmodelled("the initializers in %.16s", section->name);
    }
  }
}

Commands readCommands(const uint8_t* file) {
  auto* header = reinterpret_cast<const Header*>(file);
  if (header->cpu != DARWIN(CPU_TYPE_ARM64)) unmodelled("processor type %#x", header->cpu);
  Commands commands;
  const uint8_t* next = file + sizeof(Header);
  for (uint32_t i = 0; i < header->commandCount; i++) {
    auto* command = reinterpret_cast<const Command*>(next);
    next += command->size;
    switch (command->kind) {
      case DARWIN(LC_SEGMENT_64):
        commands.segments.push_back(static_cast<const Segment*>(command));
        refuseInitializers(*commands.segments.back());
        break;
      case DARWIN(LC_DYLD_INFO_ONLY):
        commands.dyldInfo = static_cast<const DyldInfo*>(command);
        break;
      case DARWIN(LC_SYMTAB):
        commands.symbols = static_cast<const SymbolTable*>(command);
        break;
      default:
        if (command->kind & DARWIN(LC_REQ_DYLD)) unmodelled("load command %#x", command->kind);
    }
  }
  if (!commands.dyldInfo || !commands.symbols) unmodelled("a Mach-O file with no symbols");
  return commands;
}

void copySegments(Image& image, const uint8_t* file, const Commands& commands) {
  for (const Segment* segment : commands.segments) {
    image.size = std::max<size_t>(image.size, segment->address + segment->memorySize);
  }
  void* memory = mmap(0, image.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) unmodelled("mapping %s: %m", image.path.c_str());
  image.base = static_cast<uint8_t*>(memory);
  for (const Segment* segment : commands.segments) {
    image.segments.push_back(image.base + segment->address);
    memcpy(image.segments.back(), file + segment->fileOffset, segment->fileSize);
  }
}

void protectSegments(const Image& image, const Commands& commands) {
  __builtin___clear_cache(reinterpret_cast<char*>(image.base),
                          reinterpret_cast<char*>(image.base + image.size));
  for (const Segment* segment : commands.segments) {
    int protection = flagsToLinux("protection", segment->protection,
                                  {BOTH(PROT_READ), BOTH(PROT_WRITE), BOTH(PROT_EXEC)});
    if (mprotect(image.base + segment->address, segment->memorySize, protection) < 0) {
      unmodelled("protecting %.16s: %m", segment->name);
    }
  }
}

void readExports(Image& image, const uint8_t* file, const SymbolTable& table) {
  auto* symbols = reinterpret_cast<const Symbol*>(file + table.offset);
  auto* names = reinterpret_cast<const char*>(file + table.names.offset);
  for (const Symbol* symbol = symbols; symbol < symbols + table.count; symbol++) {
    if (symbol->type != (DARWIN(N_SECT) | DARWIN(N_EXT))) continue;
    image.exports[names + symbol->nameOffset] = image.base + symbol->address;
  }
}

template <class Test>
const Image* findImage(Test matches) {
  auto found = std::find_if(images.begin(), images.end(), matches);
  return found == images.end() ? nullptr : &*found;
}

}  // namespace

const Image& loadImage(const char* path) {
  std::lock_guard guard(imagesMutex);
  if (auto* loaded = findImage([&](auto& image) { return image.path == path; })) return *loaded;

  std::ifstream stream(path, std::ios::binary);
  std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(stream), {});
  if (bytes.size() < sizeof(Header)) unmodelled("%s, which can't be read", path);
  const uint8_t* file = bytes.data();
  Commands commands = readCommands(file);
  const DyldInfo& info = *commands.dyldInfo;
  auto opcodes = [&](Extent at) { return Opcodes{file + at.offset, file + at.offset + at.size}; };

  Image& image = images.emplace_back();
  image.path = path;
  copySegments(image, file, commands);
  rebase(image, opcodes(info.rebases));
  // Weak binds only merge a symbol that several images define, so each keeps its own.
  bind(image, {opcodes(info.binds), opcodes(info.lazyBinds)});
  protectSegments(image, commands);
  readExports(image, file, *commands.symbols);
  return image;
}

const Image* imageAt(const void* address) {
  std::lock_guard guard(imagesMutex);
  return findImage(
      [&](auto& image) { return address >= image.base && address < image.base + image.size; });
}

const Image* imageNamed(const char* path) {
  std::lock_guard guard(imagesMutex);
  return findImage([&](auto& image) { return image.path == path; });
}

}  // namespace model
