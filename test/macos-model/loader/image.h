#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace model {

// A Mach-O file in memory. As with dyld, a process maps each file once. It is never unmapped.
struct Image {
  std::string path;
  uint8_t* base = nullptr;
  size_t size = 0;
  std::vector<uint8_t*> segments;
  std::map<std::string, void*> exports;
};

const Image& loadImage(const char* path);

// Null if the address, or the path, is that of no loaded image.
const Image* imageAt(const void* address);
const Image* imageNamed(const char* path);

}  // namespace model
