#include <algorithm>
#include <filesystem>
#include <ostream>

#include "weir/core/errors.h"
#include "weir/formats/model.h"
#include "weir/tools/commands.h"
#include "weir/tools/job.h"

namespace weir::cli {

Status Convert(const CommandLine& line, const Graph& graph, std::ostream& out) {
  if (std::error_code absent; std::filesystem::equivalent(line.model, line.out, absent))
    return InvalidArgument(line.out, " is the model itself");
  WEIR_ASSIGN_OR_RETURN(Job job, Job::Of(line, graph));
  const Session session(graph, line.session);
  if (!line.inits.empty()) WEIR_RETURN_IF_ERROR(job.Start(line, session).status());
  for (const Output& input : graph.inputs()) {
    if (std::ranges::count(job.feeds, input.name(), &Output::name) == 0) job.feeds.push_back(input);
  }
  WEIR_ASSIGN_OR_RETURN(const Graph frozen, Freeze(session, job.Spec()));
  WEIR_RETURN_IF_ERROR(Save(frozen, line.out));
  out << "Wrote " << line.out << ".\n";
  return {};
}

}  // namespace weir::cli
