#include "core/codegen/kernel_comments.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/base/names.h"

namespace tilesmith {
namespace {

// "a, b and c".
std::string Enumeration(absl::Span<const std::string> words) {
  constexpr size_t kMaxWords = 16;
  const size_t listed = std::min(words.size() - 1, kMaxWords);
  if (listed == 0) return words[0];
  return absl::StrCat(
      absl::StrJoin(words.first(listed), ", "), " and ",
      listed + 1 == words.size() ? words.back() : absl::StrCat(words.size() - listed, " more"));
}

// The caller's names, each once and in the order met.
struct Labels {
  void Add(const std::string& label) {
    if (!label.empty() && seen.insert(label).second) quoted.push_back(Quote(label));
  }

  absl::flat_hash_set<std::string> seen;
  std::vector<std::string> quoted;
};

// Where each of the vector cores' queues is used.
struct QueueUses {
  explicit QueueUses(const ir::Program& program) : later_turns(program.buffers.size()) {
    ForEachStatement(program, [&](const ir::Statement& statement) {
      ForEachAccess(statement, [&](const ir::TileAccess& access) {
        pipes.emplace(program.tiles[access.tile].buffer, access.pipe);
      });
      const auto* loop = statement.As<ir::Loop>();
      if (statement.body() == nullptr || (loop != nullptr && ir::HasOneTurn(*loop))) return;
      for (const ir::Statement& inner : *statement.body()) {
        if (const auto* advance = inner.As<ir::Advance>(); advance && !advance->tiles.empty())
          later_turns[advance->queue] = true;
      }
    });
  }

  std::set<std::pair<ir::BufferId, ir::Pipe>> pipes;
  std::vector<bool> later_turns;  // Whether its copies are written again, and so are released.
};

}  // namespace

std::string StageComment(const ir::Program& program, size_t stage, bool on_cube) {
  Labels computed;
  Labels stored;
  bool stores_unnamed = false;
  // A copy on chip has the name of what was loaded.
  const ir::Block& block = (on_cube ? program.cube_stages : program.stages)[stage];
  ForEachStatement(block, [&](const ir::Statement& statement) {
    if (const auto* store = statement.As<ir::MatrixStore>())
      computed.Add(program.tensors[store->tensor].label);
    if (const auto* compute = statement.As<ir::Compute>()) {
      for (const View& output : compute->call.outputs)
        computed.Add(program.tiles[output.tile].label);
    }
    const auto* transfer = statement.As<ir::Transfer>();
    if (transfer == nullptr) return;
    const ir::Tensor& tensor = program.tensors[transfer->tensor];
    if (!transfer->is_load()) stored.Add(tensor.label);
    stores_unnamed |= !transfer->is_load() && tensor.label.empty();
    if (tensor.role == ir::Tensor::Role::kInput) computed.seen.insert(tensor.label);
  });
  if (stores_unnamed) stored.quoted.emplace_back("results for a later stage");
  std::vector<std::string> deeds;
  if (!computed.quoted.empty()) deeds.push_back("computes " + Enumeration(computed.quoted));
  if (!stored.quoted.empty()) deeds.push_back("stores " + Enumeration(stored.quoted));
  if (deeds.empty()) return "";
  const size_t stages = program.stages.size();
  return absl::StrCat(stages == 1 ? "This" : absl::StrCat("Stage ", stage + 1, " of ", stages), " ",
                      absl::StrJoin(deeds, ", and "), ".");
}

std::vector<std::string> SharedFlagComments(const ir::Program& program) {
  const QueueUses uses(program);
  std::vector<std::string> comments(program.flags.size());
  std::set<std::pair<ir::Pipe, ir::Pipe>> done;
  for (size_t id = 0; id < comments.size(); ++id) {
    const ir::Flag& flag = program.flags[id];
    const ir::Buffer& own = program.buffers[flag.queue];
    if (own.on_cube() || !done.emplace(flag.source, flag.target).second) continue;
    const bool is_input = own.kind == ir::Buffer::Kind::kInQueue;
    const bool releases = flag.target == (is_input ? ir::Pipe::kMte2 : ir::Pipe::kVector);
    std::vector<std::string> with;
    std::vector<std::string> without;
    for (ir::BufferId queue = 0; queue < std::ssize(program.buffers); ++queue) {
      const ir::Buffer& buffer = program.buffers[queue];
      if (std::ranges::any_of(program.flags, [&](const ir::Flag& other) {
            return other.queue == queue && other.source == flag.source &&
                   other.target == flag.target;
          })) {
        with.push_back(buffer.name);
      } else if (buffer.kind == own.kind && uses.pipes.contains({queue, flag.source}) &&
                 uses.pipes.contains({queue, flag.target}) &&
                 (!releases || uses.later_turns[queue])) {
        without.push_back(buffer.name);
      }
    }
    if (without.empty()) continue;
    comments[id] = absl::StrCat("The ", NameOf(flag.source), "_", NameOf(flag.target),
                                " events of ", Enumeration(with), " also guard ",
                                Enumeration(without), ", since each pipe works in order.");
  }
  return comments;
}

}  // namespace tilesmith
