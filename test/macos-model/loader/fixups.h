#pragma once

#include "image.h"

namespace model {

struct Opcodes {
  const uint8_t *next, *end;
};

// Adds the image's address to each pointer that leads into it.
void rebase(const Image& image, Opcodes opcodes);

// Fills in every import at once, lazy ones too. Aborts with the names of all that the model lacks.
void bind(const Image& image, std::initializer_list<Opcodes> programs);

}  // namespace model
