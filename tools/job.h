#ifndef WEIR_TOOLS_JOB_H_
#define WEIR_TOOLS_JOB_H_

#include <memory>
#include <span>
#include <vector>

#include "weir/tools/command_line.h"
#include "weir/tools/tuning/subject.h"

namespace weir::cli {

// The feeds and fetches that a command line asks for.
struct Job {
  std::vector<Output> feeds;
  std::vector<Tensor> inputs;  // One for each feed.
  std::vector<NamedFile> fetches;

  // Reads the feeds' files. With no --fetch, the fetches are the graph's outputs.
  static Result<Job> Of(const CommandLine& line, const Graph& graph);

  // Feeds random values to the other placeholders, with the shapes of ChooseShapes. One that gets
  // no shape stays unfed, which is an error only if the fetches need it.
  Status FeedTheRest(const CommandLine& line, const Graph& graph);

  std::vector<Shape> InputShapes() const;

  // Runs the --init nodes, and compiles the fetches.
  Result<Plan> Start(const CommandLine& line, const Session& session) const;

  // For a frozen graph with these feeds and fetches.
  FreezeSpec Spec() const;

  // The different problems in one run that are worth tuning.
  Result<std::vector<std::unique_ptr<tune::Subject>>> TunableLayers(const CommandLine& line,
                                                                    const Graph& graph) const;

  // Writes the results of the fetches that name a file.
  Status Save(std::span<const Tensor> results) const;
};

}  // namespace weir::cli

#endif  // WEIR_TOOLS_JOB_H_
