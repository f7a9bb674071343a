// Programs written out in text, and ways to corrupt them.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/replay/verify.h"
#include "tests/core/replay/handmade.h"

namespace tilesmith::test {

using Edits = std::vector<std::pair<std::string, std::string>>;

// `text` is a request, "---", and a program whose buffers have plain numbers. Some steps have a
// short form: set(MTE2 V 0 queue) and wait(...), where the queue may be left out; pass(MTE2 V) for
// both, with id 0; barrier(V); and signal(FIX 0) and await(0) for a flag between cores.
Handmade Assemble(std::string text, int64_t cores, const Edits& edits = {});

struct Corruption {
  Edits edits;
  // A regular expression.
  std::string fault;
};

void ExpectFaults(const std::string& text, int64_t cores,
                  const std::vector<Corruption>& corruptions, const replay::Effort& effort = {});

}  // namespace tilesmith::test
