#ifndef WEIR_SESSION_COMPILE_PROGRAM_H_
#define WEIR_SESSION_COMPILE_PROGRAM_H_

#include <memory>
#include <string>
#include <vector>

#include "weir/graph/control_ops.h"
#include "weir/session/compile/folded_variables.h"
#include "weir/session/compile/working_graph.h"
#include "weir/session/runtime/runtime.h"

namespace weir {

inline constexpr int kNone = -1;

// What Compile makes: instructions over numbered values, for feeds of any shapes. It never changes.
struct Program {
  struct ValueInfo {
    Operand known;
    DType stored_as = kUnknownDType;  // The dtype that kernels find it in. See storage.h.
    // Values that enter or leave a segment are tensors, which a run keeps in a table of ports.
    int port = kNone;
    int own_fetch = kNone;   // The first fetch that is this very value.
    bool made_last = false;  // Whether it is the last segment that sets its port.

    // Views share the bytes of their root. The rest of the fields describe a root and all its
    // views.
    int root = kNone;
    int last_reader = kNone;  // An instruction.
    bool escapes = false;     // Whether it has a port, and so cannot live in an arena.
    int fetch = kNone;        // The first fetch, whose output buffer can hold it.
    bool outlives_run = false;
    bool read_on_gpu = false;
    bool stored = false;  // Whether it is a variable's, before the run or after it.
    bool handed = false;  // Whether a host step takes or gives it, so that others may share it.
  };

  struct Instruction {
    const OpDef* op;
    Params params;
    std::vector<int> inputs;
    std::vector<int> outputs;
    const Node* source;  // In the user's graph.
    DeviceType device;
    bool at_bind;
    int group_end;                       // One past the last instruction of its fused group.
    std::shared_ptr<Resource> resource;  // If its op declares one.
    bool side_by_side = false;           // These three are for its Problem.
    bool keeps_ties = false;
    DType factors = kFloat32;
    int kind = kNone;  // If it is at Bind: a number that it shares with the same op and attributes.
  };

  // A function of an If, a Case or a While, as a program of its own.
  struct Callee {
    std::shared_ptr<const Program> program;  // Null if it has a fault.
    Status fault;
    std::vector<int> arguments;  // For each of its feeds, a position among the host step's inputs.
  };

  // An op that works on whole tensors between segments: one with OpDef::apply, or a call.
  struct HostStep {
    struct Argument {
      int value = kNone;  // kNone for a constant, or if nothing reads it.
      bool last_use = false;
      std::shared_ptr<const Tensor> constant;
    };

    const OpDef* op;
    Params params;
    const Node* source;
    std::vector<Argument> inputs;
    std::vector<int> outputs;

    // For a call.
    Control::Kind kind = Control::Kind::kIf;
    std::vector<Callee> callees;
    std::vector<int>
        carried;  // The positions in a loop's state that its body's fetches begin with.
  };

  struct Incoming {
    int value;
    bool read;  // Whether Bind reads its elements, and not just its shape.
  };

  // Instructions whose shapes all follow from those of the values that come in, after the
  // host steps.
  struct Segment {
    int begin = 0;
    int end = 0;
    std::vector<HostStep> host_steps;
    std::vector<Incoming> incoming;
    std::vector<int> outgoing;
    std::vector<int> spent_ports;  // Those that nothing needs afterwards.
  };

  // The three values are as in WorkingGraph::Variable, or kNone where the program has no use for
  // them.
  struct Variable {
    const Node* source;
    Tensor* cell;
    int before = kNone;
    int has_value = kNone;
    int after = kNone;
  };

  // Whether a value's bytes are those of a feed.
  bool IsFed(int value) const { return values[value].root < std::ssize(feed_names); }

  // Those among some instructions that need a kernel.
  int CountGroups(int begin, int end) const;

  std::shared_ptr<Runtime> runtime;
  std::vector<ValueInfo> values;  // Value i, with port i, is feed i.
  std::vector<Instruction> instructions;
  std::vector<Segment> segments;  // At least one.
  std::vector<std::string> feed_names;
  std::vector<std::string> fetch_names;
  std::vector<int> fetches;
  std::vector<Variable> variables;
  std::vector<FoldedVariable> folded;
  int num_ports = 0;
  bool writes = false;       // Whether any variable has an `after`.
  int commit_point = kNone;  // An instruction: see commit_point.h.
  Charge charge;             // For all of this.
};

Result<std::shared_ptr<const Program>> CompileProgram(std::shared_ptr<Runtime> runtime,
                                                      const Request& request);

// "Conv2D+BiasAdd", or "ApplyAdam*62" for that many side by side.
std::string OpsOf(std::span<const Program::Instruction> instructions);

// The error for a port that is not set when `what` is needed from it.
Status MissingValue(std::string_view what);

// The program for a working graph that has been simplified.
Result<Program> WriteProgram(std::shared_ptr<Runtime> runtime, const WorkingGraph& working);

// Sets the fields of `host_step` that are for a call. Compiling changes the node's functions.
Status CompileCallees(const std::shared_ptr<Runtime>& runtime, const Node& call,
                      Program::HostStep& host_step);

}  // namespace weir

#endif  // WEIR_SESSION_COMPILE_PROGRAM_H_
