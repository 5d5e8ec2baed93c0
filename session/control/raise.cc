// Nodes are copied as they turn out to be needed, each into the function for its region. A value
// that is read in another function goes out as a result and comes in as a parameter.

#include "weir/session/control/raise.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <tuple>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/order.h"
#include "weir/session/control/regions.h"

namespace weir {
namespace {

struct Unit;

// The outermost graph, or a function that is being written.
struct Place {
  Unit* unit = nullptr;
  std::shared_ptr<Function> function = std::make_shared<Function>();
  absl::flat_hash_map<const Node*, Node*> copies;
  // By their loop, or their predicate and stage.
  absl::flat_hash_map<std::tuple<const DataflowLoop*, Value, int>, Unit*> units;

  Node& Add(Node node) const { return GraphAccess::State(function->graph)->Add(std::move(node)); }
  Node& Add(const Node& source, const OpDef& op) const {
    return Add(
        {.name = source.name, .op_name = std::string(op.name), .op = &op, .source = &source});
  }
};

// An If or a While.
struct Unit {
  Place* outer;
  const DataflowLoop* loop;
  Node* node = nullptr;
  std::array<Place, 2> parts;
  absl::flat_hash_map<Value, int> captures;  // Parameters, by what they are outside.
  absl::flat_hash_map<Value, int> outputs;   // By a Merge's output, or by a value in a part.

  Place& Branch(bool side) { return parts[side ? 0 : 1]; }
  Place& Body() { return parts[1]; }
};

struct Located {
  Place* place;
  Value value;
};

bool IsWithin(const Place* inner, const Place* outer) {
  while (inner != outer && inner->unit != nullptr) inner = inner->unit->outer;
  return inner == outer;
}

class Raiser {
 public:
  Raiser(const Regions& regions, const Fed& fed) : regions_(regions), fed_(fed) {}

  Result<Raised> Run(const Request& request) && {
    Raised raised{root_.function->graph};
    for (const Value& feed : request.feeds) {
      WEIR_ASSIGN_OR_RETURN(const Operand type, TypeOfFeed(feed));
      Node*& placeholder = feeds_[feed];
      if (placeholder == nullptr) {
        placeholder = &root_.Add({.name = feed.name(),
                                  .op_name = std::string(kPlaceholderOp.name),
                                  .op = &kPlaceholderOp,
                                  .source = feed.node});
      }
      placeholder->outputs = {type};
      placeholder->inferred = true;
      raised.request.feeds.push_back({placeholder});
    }
    for (const Value& fetch : request.fetches) {
      const Region region = regions_.OfValue(fetch);
      WEIR_RETURN_IF_ERROR(CheckOutsideLoops(*fetch.node, region));
      Place& home = Home(region, region.empty() ? 0 : regions_.StageOf(*fetch.node), root_);
      raised.request.fetches.push_back(Bring({&home, Forward(fetch, *fetch.node, home)}, root_));
    }
    for (const Node* target : request.targets) {
      if (fed_.Replaces(*target)) continue;
      WEIR_RETURN_IF_ERROR(CheckOutsideLoops(*target, regions_.OfNode(*target)));
      Node& group = root_.Add(*target, kNoOp);
      Wait(group, root_, *target);
      raised.request.targets.push_back(&group);
    }
    for (; !pending_.empty() && status_.ok(); pending_.pop_front()) pending_.front()();
    WEIR_RETURN_IF_ERROR(status_);
    return raised;
  }

 private:
  static Status CheckOutsideLoops(const Node& node, const Region& region) {
    if (std::ranges::count(region, nullptr, &Level::loop) == std::ssize(region)) return {};
    return node.Blame(InvalidArgument("it is inside a loop, so it cannot be fetched"));
  }

  void Fail(const Node& node, const Status& error) {
    if (status_.ok()) status_ = node.Blame(error);
  }

  // The place for a region. What is in a loop goes with its reader, to the condition or the body.
  Place& Home(std::span<const Level> region, int stage, const Place& reader) {
    Place* place = &root_;
    for (auto level = region.begin(); level != region.end(); ++level) {
      const auto loop = std::find_if(level, region.end(), [](auto& next) { return next.loop; });
      Unit& unit = UnitIn(*place, *level, loop == region.end() ? stage : loop->loop->stage);
      place = level->loop == nullptr                 ? &unit.Branch(level->side)
              : IsWithin(&reader, unit.parts.data()) ? unit.parts.data()
                                                     : &unit.Body();
    }
    return *place;
  }

  Unit& UnitIn(Place& outer, const Level& level, int stage) {
    Unit*& entry = outer.units[{level.loop, level.predicate, stage}];
    if (entry != nullptr) return *entry;
    Unit& unit = *(entry = &units_.emplace_back(&outer, level.loop));
    Control control{level.loop ? Control::Kind::kWhile : Control::Kind::kIf};
    for (int i = 0; i < 2; ++i) {
      constexpr std::string_view kNames[][2] = {{"then", "else"}, {"condition", "body"}};
      unit.parts[i].unit = &unit;
      unit.parts[i].function->name = kNames[control.is_loop()][i];
      control.functions.push_back(unit.parts[i].function);
    }
    unit.node = &outer.Add(*level.source, ControlOpFor(control.kind, /*stateful=*/true));
    unit.node->params = Params::Of(std::move(control));
    if (level.loop == nullptr) {
      Node& check = outer.Add(*level.source, kPredicateOp);
      Read(check, outer, level.predicate);
      unit.node->inputs = {{&check}};
    } else if (const Node* condition = level.loop->condition) {
      unit.parts[0].function->results = {{&Copy(*condition, unit.parts[0])}};
    } else {
      Fail(*level.source, InvalidArgument("its loop has no condition"));
    }
    return unit;
  }

  Node& Copy(const Node& source, Place& place) {
    Node*& entry = place.copies[&source];
    if (entry != nullptr) return *entry;
    if (HasEffect(source) && !effects_.insert(&source).second) {
      Fail(source, Unimplemented("an effect that both a loop's condition and its body need is not "
                                 "implemented"));
    }
    const Dataflow role = RoleOf(source);
    Node& copy = role == Dataflow::kNone             ? place.Add(source)
                 : role == Dataflow::kControlTrigger ? place.Add(source, kNoOp)
                                                     : place.Add(source, kIdentityOp);
    entry = &copy;
    copy.source = &source;
    copy.inputs.clear();
    copy.controls.clear();
    for (const Value& input : source.inputs) Read(copy, place, input);
    for (const Node* control : source.controls) Wait(copy, place, *control);
    return copy;
  }

  Value Forward(Value value, const Node& source, Place& place) {
    Node& identity = place.Add(source, kIdentityOp);
    Read(identity, place, value);
    return {&identity};
  }

  // Gives `reader` one more input. That is done later, so that nothing recurses along the graph.
  void Read(Node& reader, Place& place, Value value) {
    const size_t position = reader.inputs.size();
    reader.inputs.emplace_back();
    pending_.emplace_back([this, &reader, &place, value, position] {
      const Value input = Bring(Locate(value, reader, place), place);
      reader.inputs[position] = input;
    });
  }

  void Wait(Node& reader, Place& place, const Node& control) {
    const Dataflow role = RoleOf(control);
    const bool done_already = role == Dataflow::kLoopCond || IsLoopMerge(control) ||
                              IsLoopSwitch(control) ||
                              (role == Dataflow::kEnter && !EntersInvariant(control));
    if (done_already || fed_.Replaces(control)) return;
    pending_.emplace_back([this, &reader, &place, &control, role] {
      auto [from, value] = role == Dataflow::kNone ? LocatePlain({&control}, place)
                                                   : Locate({&control}, reader, place);
      const Node* awaited = value.node;
      for (; !IsWithin(&place, from); from = from->unit->outer) {
        from->function->effects.push_back(std::exchange(awaited, from->unit->node));
      }
      Node* waiter = &reader;
      for (const Place* to = &place; to != from; to = to->unit->outer) waiter = to->unit->node;
      if (std::ranges::count(waiter->controls, awaited) == 0) waiter->controls.push_back(awaited);
    });
  }

  // What stands for `value`, which `reader` in `place` reads.
  Located Locate(Value value, Node& reader, Place& place) {
    while (!fed_.Has(value)) {
      const Node& node = *value.node;
      const Dataflow role = RoleOf(node);
      if (role == Dataflow::kExit) return LocateExit(node, place);
      if (const Regions::Choice* choice = regions_.ChoiceOf(node)) {
        return LocateChoice(value, *choice, place);
      }
      if (IsLoopMerge(node)) {
        Place& part = Home(regions_.OfNode(node), 0, place);
        const int position = StateFor(node, *part.unit);
        return {&part, {part.function->parameters[position].node, value.index}};
      }
      if (role != Dataflow::kSwitch && role != Dataflow::kEnter) return LocatePlain(value, place);
      if (role == Dataflow::kEnter ? !EntersInvariant(node)
                                   : IsLoopSwitch(node) && value.index == 0) {
        Fail(node, InvalidArgument("it is read by ", reader.Describe(), ", which is not its ",
                                   role == Dataflow::kEnter ? "Merge" : "Exit"));
      }
      for (const Node* control : node.controls) Wait(reader, place, *control);
      value = node.inputs[0];
    }
    return {&root_, {feeds_.at(value)}};
  }

  Located LocatePlain(Value value, Place& reader) {
    const Node& node = *value.node;
    const Region region = regions_.OfNode(node);
    // A constant that came out of another If would not be known as one.
    const bool follows = node.op == &kConstOp && !region.empty() && reader.unit != nullptr;
    Place& home = follows ? reader : Home(region, regions_.StageOf(node), reader);
    return {&home, {&Copy(node, home), value.index}};
  }

  Located LocateExit(const Node& exit, const Place& reader) {
    const Node& merge = *exit.inputs[0].node->inputs[0].node;
    Unit& unit = *Home(regions_.OfNode(merge), 0, reader).unit;
    return {unit.outer, {unit.node, StateFor(merge, unit)}};
  }

  Located LocateChoice(Value value, const Regions::Choice& choice, const Place& reader) {
    const Node& merge = *value.node;
    const int stage = regions_.StageOf(merge) + 1;
    Unit& unit = UnitIn(Home(regions_.OfNode(merge), stage, reader), choice.level, stage);
    const auto [output, added] =
        unit.outputs.emplace(value, unit.parts[0].function->results.size());
    for (int i = 0; added && i < 2; ++i) {
      Place& branch = unit.Branch(choice.level.side == (i == 0));
      const int input = choice.inputs[i];
      branch.function->results.push_back(value.index == 0
                                             ? Forward(merge.inputs[input], merge, branch)
                                             : AddIndex(input, merge, branch));
    }
    for (const Node* control : merge.controls) Wait(*unit.node, *unit.outer, *control);
    return {unit.outer, {unit.node, output->second}};
  }

  static Value AddIndex(int32_t index, const Node& source, const Place& place) {
    const ConstantPtr value = Constant::Of(Tensor::Scalar(index));
    Node& constant = place.Add(source, kConstOp);
    constant.attrs = ConstAttrs(value);
    constant.params = Params::Of(value);
    return {&constant};
  }

  // Adds a parameter to both parts, and returns its position. The caller adds the argument.
  static int AddParameter(Unit& unit) {
    for (const Place& part : unit.parts) {
      part.function->parameters.push_back({&part.Add(*unit.node->source, kPlaceholderOp)});
    }
    return static_cast<int>(unit.parts[0].function->parameters.size()) - 1;
  }

  // The position in the loop's state of what goes round through `merge`.
  int StateFor(const Node& merge, Unit& unit) {
    if (const auto known = unit.outputs.find(Value{&merge}); known != unit.outputs.end()) {
      return known->second;
    }
    const Node& enter = InputOfLoopMerge(merge, Dataflow::kEnter);
    const Node& next = InputOfLoopMerge(merge, Dataflow::kNextIteration);
    if (regions_.OfNode(next) != regions_.OfNode(merge)) {
      Fail(next, InvalidArgument("it is not in the same loop and branch as its Merge"));
    }
    Read(*unit.node, *unit.outer, enter.inputs[0]);
    for (const Node* control : enter.controls) Wait(*unit.node, *unit.outer, *control);
    unit.Body().function->results.push_back({&Copy(next, unit.Body())});
    return unit.outputs[Value{&merge}] = AddParameter(unit);
  }

  // The same value in another place.
  Value Bring(Located located, Place& to) {
    auto& [from, value] = located;
    for (; !IsWithin(&to, from); from = from->unit->outer) value = Export(value, *from);
    if (&to == from) return value;
    Unit& unit = *to.unit;
    const Value outside = Bring(located, *unit.outer);
    const auto [capture, added] = unit.captures.emplace(outside, 0);
    if (added) {
      capture->second = AddParameter(unit);
      unit.node->inputs.push_back(outside);
      Function& body = *unit.Body().function;
      if (unit.loop != nullptr) body.results.push_back(body.parameters.back());
    }
    return to.function->parameters[capture->second];
  }

  Value Export(Value value, const Place& from) {
    Unit& unit = *from.unit;
    if (unit.loop != nullptr) {
      Fail(*value.node, InvalidArgument("it leaves its loop without an Exit"));
      return value;
    }
    const auto [output, added] = unit.outputs.emplace(value, from.function->results.size());
    for (int i = 0; added && i < 2; ++i) {
      const Place& part = unit.parts[i];
      part.function->results.push_back(
          &part == &from ? value : Value{&part.Add(*unit.node->source, kNoValueOp)});
    }
    return {unit.node, output->second};
  }

  const Regions& regions_;
  const Fed& fed_;
  absl::flat_hash_map<Value, Node*> feeds_;
  Place root_;
  std::deque<Unit> units_;
  absl::flat_hash_set<const Node*> effects_;  // Those that have been copied.
  std::deque<std::function<void()>> pending_;
  Status status_;
};

}  // namespace

Result<std::optional<Raised>> Raise(const Request& request) {
  const Fed fed(request);
  std::vector<const Node*> nodes;
  fed.AddNeeded(request.targets, request.fetches, nodes);
  nodes = PostOrder(nodes, [&](const Node& node, auto& needed) {
            fed.AddNeeded(node.controls, node.inputs, needed);
          }).nodes;
  const auto is_plain = [](const Node* node) { return RoleOf(*node) == Dataflow::kNone; };
  if (std::ranges::all_of(nodes, is_plain)) return std::nullopt;
  WEIR_ASSIGN_OR_RETURN(const Regions regions, Regions::Of(nodes, fed));
  WEIR_ASSIGN_OR_RETURN(Raised raised, Raiser(regions, fed).Run(request));
  return raised;
}

}  // namespace weir
