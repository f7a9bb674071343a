#include "tests/core/replay/assemble.h"

#include <array>
#include <cstddef>
#include <map>
#include <stdexcept>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

std::string SpellOut(std::string text) {
  const std::vector<std::pair<std::string, std::string>> forms = {
      {"pass(", "set($0 $1 0) wait($0 $1 0)"},
      {"signal(", "steps { set_core_flag { pipe: PIPE_$0 id: $1 } }"},
      {"await(", "steps { wait_core_flag { id: $0 } }"},
      {"set(", "steps { set_flag { source: PIPE_$0 target: PIPE_$1 first_id: $2 queue: '$3' } }"},
      {"wait(", "steps { wait_flag { source: PIPE_$0 target: PIPE_$1 first_id: $2 queue: '$3' } }"},
      {"barrier(", "steps { barrier: PIPE_$0 }"}};
  for (const auto& [head, step] : forms) {
    for (size_t begin = text.find(head); begin != std::string::npos; begin = text.find(head)) {
      const size_t first = begin + head.size();
      const size_t end = text.find(')', begin);
      std::vector<std::string> words = absl::StrSplit(text.substr(first, end - first), ' ');
      words.resize(4);
      text.replace(begin, end + 1 - begin,
                   absl::Substitute(step, words[0], words[1], words[2], words[3]));
    }
  }
  return text;
}

v1::Scope ScopeAt(v1::LocalBuffer::Position position) {
  if (position < v1::LocalBuffer::POSITION_A1) return v1::SCOPE_UB;
  if (position < v1::LocalBuffer::POSITION_A2) return v1::SCOPE_L1;
  constexpr std::array kRest = {v1::SCOPE_L0A, v1::SCOPE_L0B, v1::SCOPE_BT, v1::SCOPE_L0C};
  return kRest.at(position - v1::LocalBuffer::POSITION_A2);
}

}  // namespace

Handmade Assemble(std::string text, int64_t cores, const Edits& edits) {
  for (const auto& [from, to] : edits) {
    if (absl::StrReplaceAll({{from, to}}, &text) == 0) throw std::runtime_error("no " + from);
  }
  const size_t cut = text.find("---");
  Handmade made(text.substr(0, cut));
  MergeText(SpellOut(text.substr(cut + 3)), *made.variant.mutable_program());
  made.variant.mutable_program()->set_core_index("core");
  made.AddField("cores", 32, false, cores);
  made.AddField("two", 64, true, 2);
  made.plan.set_block_dim(cores);
  made.plan.set_workspace_bytes(made.chip.library_workspace_bytes + 512);
  if (made.variant.program().cores() == v1::Program::CORES_MIXED) {
    made.plan.set_workspace_bytes(made.chip.library_workspace_bytes + 32768);
  }
  std::map<v1::Scope, int64_t> bytes;
  for (const v1::LocalBuffer& buffer : made.variant.program().buffers()) {
    bytes[ScopeAt(buffer.position())] += std::stoll(buffer.bytes()) * std::stoll(buffer.copies());
  }
  for (const auto& [scope, used] : bytes) made.Occupy(scope, used);
  return made;
}

void ExpectFaults(const std::string& text, int64_t cores,
                  const std::vector<Corruption>& corruptions, const replay::Effort& effort) {
  for (const auto& [edits, fault] : corruptions) {
    EXPECT_THAT(Assemble(text, cores, edits).Verdict(effort),
                testing::AllOf(testing::StartsWith("DATA_LOSS"), testing::ContainsRegex(fault)));
  }
}

}  // namespace tilesmith::test
