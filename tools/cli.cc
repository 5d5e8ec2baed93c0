#include "weir/tools/cli.h"

#include <cstdlib>
#include <ostream>

#include "weir/core/cancel.h"
#include "weir/core/errors.h"
#include "weir/formats/model.h"
#include "weir/ops/cpu/simd/instructions.h"
#include "weir/tools/commands.h"
#include "weir/tools/escaping_stream.h"
#include "weir/tools/job.h"

namespace weir::cli {
namespace {

Status Run(const CommandLine& line, const Graph& graph, std::ostream& out) {
  WEIR_ASSIGN_OR_RETURN(const Job job, Job::Of(line, graph));
  WEIR_ASSIGN_OR_RETURN(const Plan plan, job.Start(line, Session(graph, line.session)));
  WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> results, plan.Run(job.inputs));
  for (size_t i = 0; i < results.size(); ++i) {
    if (job.fetches[i].file.empty()) out << job.fetches[i].name << ": " << results[i] << "\n";
  }
  return job.Save(results);
}

Status Execute(const CommandLine& line, std::ostream& out) {
  if (line.command == Command::kHelp) {
    out << line.help;
    return {};
  }
  if (line.command == Command::kVersion) {
    PrintVersion(out);
    return {};
  }
  std::optional<CancelScope> deadline;
  if (line.timeout) deadline.emplace(std::chrono::duration<double>(*line.timeout));
  if (line.train) return TrainProfiles(line, out);
  const auto start = std::chrono::steady_clock::now();
  const LoadOptions options{line.signature, line.session.limits, /*lazy_weights=*/true};
  WEIR_ASSIGN_OR_RETURN(const Graph graph, Load(line.model, options));
  if (line.command == Command::kConvert) return Convert(line, graph, out);
  if (line.command == Command::kGenerate) return Generate(line, graph, start, out);
  if (line.command == Command::kInspect) return Inspect(line, graph, out);
  if (line.command == Command::kQuantize) return QuantizeModel(line, graph, out);
  if (line.command == Command::kTune) return Tune(line, graph, out);
  return line.command == Command::kBench ? Bench(line, graph, out) : Run(line, graph, out);
}

}  // namespace

int Main(const std::vector<std::string_view>& words, std::ostream& out, std::ostream& err) {
  const Result<CommandLine> line = CommandLine::Parse(words);
  if (!line.ok()) {
    err << "weir: " << line.status().message();
    return 2;
  }
  EscapingStream escaped(out);
  const char* instructions = std::getenv("WEIR_INSTRUCTIONS");
  Status status = instructions == nullptr ? Status() : cpu::UseInstructions(instructions);
  if (status.ok()) status = Execute(*line, escaped);
  if (!escaped.flush() && status.ok()) {
    status = Error(StatusCode::kUnavailable, "cannot write the output");
  }
  if (!status.ok()) EscapingStream(err) << "weir: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}

}  // namespace weir::cli
