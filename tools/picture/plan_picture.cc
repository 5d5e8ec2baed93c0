#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/tools/picture/folding.h"
#include "weir/tools/picture/pictures.h"

namespace weir::picture {
namespace {

using Kind = StepView::Kind;

std::string Duration(double seconds) {
  return seconds < 1e-4 ? absl::StrFormat("%.1f µs", seconds * 1e6)
                        : absl::StrFormat("%.2f ms", seconds * 1e3);
}

// Arrows show those, also in a segment that is not bound.
std::vector<StepView> WithoutTransfers(std::span<const StepView> steps) {
  std::vector<StepView> kept;
  std::vector<int> positions;
  for (const StepView& step : steps) {
    positions.push_back(static_cast<int>(kept.size()));
    if (step.kind != Kind::kFeed && step.kind != Kind::kWork && step.kind != Kind::kFetch) continue;
    for (int& source : kept.emplace_back(step).sources) source = positions[source];
  }
  return kept;
}

// For each step, the scope that it shares with others, or nothing.
std::vector<std::string_view> FramesOf(std::span<const StepView> steps, std::optional<int> depth) {
  std::vector<std::string_view> names;
  std::vector<std::pair<int, int>> links;
  for (const StepView& step : steps) {
    for (const int source : step.sources) links.emplace_back(source, names.size());
    names.push_back(step.name);
  }
  std::vector<std::string_view> frames = Fold(names, links, depth);
  absl::flat_hash_map<std::string_view, int> members;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].kind != Kind::kWork || frames[i] == names[i]) frames[i] = {};
    ++members[frames[i]];
  }
  for (std::string_view& frame : frames) {
    if (members[frame] == 1) frame = {};
  }
  return frames;
}

Box BoxOfStep(const StepView& step, std::string_view frame) {
  const std::string results =
      absl::StrJoin(step.results, ", ", [](std::string* text, const ResultView& result) {
        absl::StrAppend(text, result.dtype, result.shape);
      });
  if (step.kind != Kind::kWork) return {Box::Look::kTerminal, step.name, results};
  // The frame shows the beginning of the name, up to a separator.
  const std::string name = frame.empty() ? step.name : step.name.substr(frame.size() + 1);
  // The settings that the tuner chose follow a space, and would double the width of the box.
  const std::string kernel = step.kernel.substr(0, step.kernel.find(' '));
  return {.look = step.device == kGpu ? Box::Look::kGpu : Box::Look::kPlain,
          .title = step.ops,
          .subtitle = name == step.ops ? "" : name,
          .lines = {absl::StrCat(NameOf(step.device), kernel.empty() ? "" : " ", kernel,
                                 results.empty() ? "" : " → ", results)},
          .frame = std::string(frame)};
}

// The copy that Bind puts between two steps. Feeds are on the host, and a fetch stays where it is.
std::string_view Transfer(const StepView& from, const StepView& to) {
  if (to.kind == Kind::kFetch || from.device == to.device) return "";
  return to.device == kGpu ? "upload" : "download";
}

}  // namespace

Diagram DrawPlan(std::span<const StepView> all_steps, std::optional<int> depth) {
  const std::vector<StepView> steps = WithoutTransfers(all_steps);
  double total = 0, slowest = 0;
  for (const StepView& step : steps) {
    total += step.seconds.value_or(0);
    slowest = std::max(slowest, step.seconds.value_or(0));
  }
  Diagram diagram{Counted(std::ranges::count(steps, Kind::kWork, &StepView::kind), "step")};
  if (total > 0) {
    absl::StrAppend(&diagram.caption, " in ", Duration(total), ". The reddest takes ",
                    Duration(slowest), ".");
  }
  const std::vector<std::string_view> frames = FramesOf(steps, depth);
  for (int i = 0; i < std::ssize(steps); ++i) {
    const StepView& step = steps[i];
    Box& box = diagram.boxes.emplace_back(BoxOfStep(step, frames[i]));
    if (step.seconds && total > 0) {
      box.heat = *step.seconds / slowest;
      box.lines.push_back(
          absl::StrFormat("%s, %.1f%%", Duration(*step.seconds), 100 * *step.seconds / total));
    }
    for (const int source : step.sources) {
      diagram.arrows.push_back({source, i, std::string(Transfer(steps[source], step))});
    }
  }
  return diagram;
}

}  // namespace weir::picture
