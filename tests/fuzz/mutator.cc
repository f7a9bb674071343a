#include "tests/fuzz/mutator.h"

#include <array>
#include <limits>
#include <random>
#include <string>

#include "absl/strings/str_replace.h"
#include "core/engine/engine.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// A field, or one element of a repeated field.
struct Slot {
  Message* message;
  const FieldDescriptor* field;
  int index = -1;
};

class Mutator {
 public:
  Mutator(v1::TileRequest& request, uint32_t seed) : request_(request), random_(seed) {}

  void Edit() {
    const size_t choice = Below(10);
    if (choice < 2 && request_.kernel().has_graph()) {
      AppendNode(*request_.mutable_kernel()->mutable_graph());
    } else if (choice < 4) {
      Resize();
    } else {
      Collect(request_, /*unset_too=*/choice < 6);
      if (!slots_.empty()) EditSlot(Slot(Pick(slots_)));
    }
  }

 private:
  size_t Below(size_t count) { return random_() % count; }

  template <typename List>
  const List::value_type& Pick(const List& list) {
    return list[Below(list.size())];
  }

  int64_t Number() {
    using Limits = std::numeric_limits<int64_t>;
    const int64_t power = int64_t{1} << Below(Below(4) == 0 ? 63 : 13);
    const auto small = static_cast<int64_t>(Below(7)) - 2;
    return Pick(std::array{small, small, small, power, power + small, power + small,
                           Below(2) == 0 ? Limits::max() : Limits::min()});
  }

  std::string Expression(const std::string& old, int depth) {
    if (depth == 0) {
      return Pick(std::array{old, Pick(names_), std::to_string(Number())});
    }
    constexpr std::array kForms = {"(A + B)", "(A - B)",   "A * B",         "A / B",
                                   "A % B",   "min(A, B)", "max(A, B)",     "align(A, B)",
                                   "(A < B)", "(A == B)",  "ceildiv(A, B)", "(A ? B : 1)"};
    return absl::StrReplaceAll(Pick(kForms),
                               {{"A", Expression(old, depth - 1)}, {"B", Expression(old, 0)}});
  }

  std::string Text(const FieldDescriptor& field, const std::string& old) {
    static const Engine engine;
    static const v1::ListOpsResponse ops = Must(engine.ListOps({}));
    constexpr std::array kDtypes = {"float32", "float16", "bfloat16", "int8",    "uint8", "int16",
                                    "int32",   "uint32",  "int64",    "float64", "bool"};
    constexpr std::array kOdd = {"", "é\n\"*/\\", "class", "rows", "blockDim", "baseM", "1 +"};
    if (Below(12) == 0) return Pick(kOdd);
    const auto& name = field.name();
    if (name == "op") return Pick(ops.ops()).name();
    if (name == "soc") return Pick(engine.catalogue().chips()).soc;
    if (name == "to" || name.ends_with("type")) return Pick(kDtypes);
    if (request_.kernel().has_space() && name != "name" && name != "key" && name != "tensors") {
      return Expression(old, static_cast<int>(Below(3)));
    }
    return Pick(names_);
  }

  // Feeds an output to a new node, which keeps most graphs valid.
  void AppendNode(v1::Graph& graph) {
    if (graph.outputs().empty() || graph.inputs().empty()) return;
    std::string& output = *graph.mutable_outputs(Below(graph.outputs_size()));
    const std::string other = Below(2) == 0 ? output : Pick(graph.inputs()).name();
    v1::Node& node = *graph.add_nodes();
    node.set_op(Text(*v1::Node::descriptor()->FindFieldByName("op"), ""));
    node.add_inputs(output);
    const int64_t axis = static_cast<int64_t>(Below(4)) - 2;
    if (node.op().starts_with("Reduce") || node.op() == "ArgMax") {
      node.add_axes(axis);
      node.set_keep_dims(Below(2) == 0);
    } else if (node.op() == "Slice") {
      node.add_axes(axis);
      node.add_starts(Number());
      node.add_ends(Number());
    } else if (node.op() == "Concat") {
      node.add_inputs(other);
      node.set_axis(axis);
    } else if (node.op() == "Cast") {
      node.set_to(Text(*v1::Node::descriptor()->FindFieldByName("to"), ""));
    } else if (Below(2) == 0) {
      node.add_inputs(other);
    }
    output = "n" + std::to_string(graph.nodes_size());
    node.set_output(output);
  }

  // Changes one number wherever it stands, so that shapes still agree.
  void Resize() {
    Collect(request_, /*unset_too=*/false);
    std::erase_if(slots_, [](const Slot& slot) {
      return slot.field->cpp_type() != FieldDescriptor::CPPTYPE_INT64 || NumberIn(slot) < 1;
    });
    if (slots_.empty()) return;
    const int64_t from = NumberIn(Pick(slots_));
    const int64_t to = Below(2) == 0 ? Number() : static_cast<int64_t>(Below(70));
    for (const Slot& slot : slots_) {
      if (NumberIn(slot) == from) SetNumber(slot, to);
    }
  }

  static int64_t NumberIn(const Slot& slot) {
    const auto& fields = *slot.message->GetReflection();
    return slot.index < 0 ? fields.GetInt64(*slot.message, slot.field)
                          : fields.GetRepeatedInt64(*slot.message, slot.field, slot.index);
  }

  static void SetNumber(const Slot& slot, int64_t value) {
    const auto& fields = *slot.message->GetReflection();
    if (slot.index >= 0) {
      fields.SetRepeatedInt64(slot.message, slot.field, slot.index, value);
    } else if (slot.field->is_repeated()) {
      fields.AddInt64(slot.message, slot.field, value);
    } else {
      fields.SetInt64(slot.message, slot.field, value);
    }
  }

  void Collect(Message& message, bool unset_too) {
    const auto& fields = *message.GetReflection();
    for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
      const FieldDescriptor* field = message.GetDescriptor()->field(i);
      const bool nested = field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE;
      const bool set = !field->is_repeated() && fields.HasField(message, field);
      // Nodes have many attributes that most ops refuse.
      const bool rare = message.GetDescriptor() == v1::Node::descriptor() && Below(8) != 0;
      if (set ? !nested : unset_too && !rare) slots_.push_back({&message, field});
      if (set && nested) Collect(*fields.MutableMessage(&message, field), unset_too);
      if (set && (field->name() == "name" || field->name() == "output" || field->name() == "key")) {
        names_.push_back(fields.GetString(message, field));
      }
      for (int j = 0; field->is_repeated() && j < fields.FieldSize(message, field); ++j) {
        slots_.push_back({&message, field, j});
        if (nested) Collect(*fields.MutableRepeatedMessage(&message, field, j), unset_too);
      }
    }
  }

  void EditSlot(const Slot& slot) {
    const auto [message, field, index] = slot;
    const auto& fields = *message->GetReflection();
    if (index >= 0 && Below(4) == 0) {
      fields.SwapElements(message, field, index, fields.FieldSize(*message, field) - 1);
      if (Below(2) == 0) fields.RemoveLast(message, field);
      return;
    }
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT64:
        SetNumber(slot, Number());
        break;
      case FieldDescriptor::CPPTYPE_INT32:
        fields.SetInt32(message, field, static_cast<int32_t>(Number()));
        break;
      case FieldDescriptor::CPPTYPE_DOUBLE:
        fields.SetDouble(message, field, static_cast<double>(Number()) / 2);
        break;
      case FieldDescriptor::CPPTYPE_BOOL:
        fields.SetBool(message, field, !fields.GetBool(*message, field));
        break;
      case FieldDescriptor::CPPTYPE_ENUM:
        fields.SetEnumValue(message, field, static_cast<int>(Below(10)));
        break;
      case FieldDescriptor::CPPTYPE_STRING:
        if (index >= 0) {
          const std::string old = fields.GetRepeatedString(*message, field, index);
          fields.SetRepeatedString(message, field, index, Text(*field, old));
        } else if (field->is_repeated()) {
          fields.AddString(message, field, Text(*field, "1"));
        } else {
          fields.SetString(message, field, Text(*field, fields.GetString(*message, field)));
        }
        break;
      default:
        if (!field->is_repeated()) {
          fields.MutableMessage(message, field);
        } else if (Message* added = fields.AddMessage(message, field); index >= 0) {
          added->CopyFrom(fields.GetRepeatedMessage(*message, field, index));
        }
    }
  }

  v1::TileRequest& request_;
  std::mt19937 random_;
  std::vector<Slot> slots_;
  std::vector<std::string> names_ = {"x"};
};

std::vector<v1::TileRequest> ReadSeeds() {
  std::vector<v1::TileRequest> seeds;
  for (const auto& path : WorkloadPaths()) {
    v1::TileRequest& request = seeds.emplace_back(FromJson<v1::TileRequest>(ReadFile(path)));
    request.mutable_options();
    for (auto& dim : *request.mutable_dims()) dim.second = 3;
  }
  const auto more =
      FromText<v1::BatchTileRequest>(ReadFile(SourcePath("tests/fuzz/requests.txtpb")));
  seeds.insert(seeds.end(), more.requests().begin(), more.requests().end());
  return seeds;
}

}  // namespace

const std::vector<v1::TileRequest>& SeedRequests() {
  static const std::vector<v1::TileRequest> seeds = ReadSeeds();
  return seeds;
}

void Mutate(v1::TileRequest& request, uint32_t seed) { Mutator(request, seed).Edit(); }

}  // namespace tilesmith::test
