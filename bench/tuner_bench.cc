// Judges the tuner on shapes that it was not trained on. See docs/performance.md.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <set>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "weir/core/disk_cache.h"
#include "weir/core/errors.h"
#include "weir/core/files/file.h"
#include "weir/ops/tune/database.h"
#include "weir/tools/job.h"
#include "weir/tools/tuning/assessment.h"
#include "weir/tools/tuning/random_workload.h"
#include "weir/weir.h"

ABSL_FLAG(int, threads, 2, "The threads that each kernel may use.");
ABSL_FLAG(bool, gpu, false, "Judge the GPU's profiles.");
ABSL_FLAG(double, search_gflop, 0.5, "Time every choice for the shapes up to this size.");
ABSL_FLAG(double, most_gflop, 20, "Leave out the larger shapes.");
ABSL_FLAG(int, every, 1, "Take only every so many of the shapes.");
ABSL_FLAG(std::string, plot, "", "An SVG file for the predicted and the measured speeds.");

namespace weir::tune {
namespace {

using Subjects = std::vector<std::unique_ptr<Subject>>;

// DeepBench's matrices are column-major, and its first factor is the weights.
Workload ProductIn(std::span<const int64_t> row) {
  return {.geometry = Workload::Matrices(1, row[1], row[2], row[0]),
          .transpose_a = row[4] != 0,
          .transpose_b = row[3] != 0};
}

Workload ConvolutionIn(std::span<const int64_t> row) {
  const auto axis = [&](int i) {
    return Sweep{row[5 + i], row[9 + i], 1, row[7 + i], row[7 + i], row[2 + i]};
  };
  return {.geometry = {row[0], row[1], row[4], 1, axis(0), axis(1)}, .convolves = true};
}

// After a heading, each line has a name and then "M N K transpose_a transpose_b", or "N C H W K R S
// pad_h pad_w stride_h stride_w".
Status ReadTable(const std::string& path, const SessionOptions& options, Subjects& subjects) {
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, OpenUntuned(options));
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line)) return NotFound("cannot read it");
  while (std::getline(file, line)) {
    const std::vector<std::string_view> words =
        absl::StrSplit(line, absl::ByAsciiWhitespace(), absl::SkipEmpty());
    if (words.empty()) continue;
    std::vector<int64_t> row;
    for (const std::string_view word : std::span(words).subspan(1)) {
      if (!absl::SimpleAtoi(word, &row.emplace_back()))
        return InvalidArgument("'", word, "' is no size");
    }
    if (row.size() != 5 && row.size() != 11) return InvalidArgument("'", line, "' is no shape");
    WEIR_ASSIGN_OR_RETURN(Problem problem,
                          ProblemOf(row.size() == 5 ? ProductIn(row) : ConvolutionIn(row)));
    subjects.push_back(std::make_unique<Subject>(device, std::move(problem)));
  }
  return {};
}

Status ReadModel(const std::string& path, const SessionOptions& options, Subjects& subjects) {
  const cli::CommandLine line{.model = path, .session = options};
  WEIR_ASSIGN_OR_RETURN(const Graph graph, Load(path));
  WEIR_ASSIGN_OR_RETURN(cli::Job job, cli::Job::Of(line, graph));
  WEIR_RETURN_IF_ERROR(job.FeedTheRest(line, graph));
  WEIR_ASSIGN_OR_RETURN(Subjects layers, job.TunableLayers(line, graph));
  std::ranges::move(layers, std::back_inserter(subjects));
  return {};
}

// Drops repeats, and any sizes that even an hour of training would have met.
void KeepUnseen(const SessionOptions& options, Subjects& subjects) {
  constexpr int kTrained = 20'000;
  const double work = TypicalWork(*options.device, options.threads);
  std::set<std::string> seen;
  for (int i = 0; i < kTrained; ++i) seen.insert(RandomWorkload(i, work, options.threads).Sizes());
  std::erase_if(subjects, [&](const std::unique_ptr<Subject>& subject) {
    return !subject->candidate_set ||
           !seen.insert(subject->candidate_set->workload().Sizes()).second ||
           2e-9 * subject->candidate_set->workload().multiply_adds() >
               absl::GetFlag(FLAGS_most_gflop);
  });
}

std::string_view ClassOf(const Workload& workload) {
  const auto& [batch, channels, filters, groups, down, across, depth] = workload.geometry;
  if (down.size == 3 && across.size == 3 && down.stride * across.stride == 1 && channels >= 16) {
    return "3x3, stride 1, 16 or more channels";
  }
  const bool thin = std::min({workload.rows(), workload.depth(), workload.columns()}) <= 32;
  return !workload.convolves && thin ? "Products with a side of 32 or less" : "The rest";
}

void PrintClasses(std::span<const Assessment> all) {
  std::map<std::string_view, std::vector<Assessment>> classes;
  for (const Assessment& one : all) {
    if (one.library) classes[ClassOf(one.workload)].push_back(one);
  }
  std::cout << "\n| Shapes | Count | Over the rule | Over the library | Least | Under 0.9 "
               "|\n|---|---|---|---|---|---|\n";
  const auto lead = [](const Assessment& one) { return *one.library / one.predicted; };
  for (const auto& [name, some] : classes) {
    std::cout << absl::StreamFormat(
        "| %s | %d | %.2fx | %.2fx | %.2fx | %d |\n", name, some.size(),
        GeometricMean(some, [](const Assessment& one) { return one.ruled / one.predicted; }),
        GeometricMean(some, lead), lead(std::ranges::min(some, {}, lead)),
        std::ranges::count_if(some, [&](const Assessment& one) { return lead(one) < 0.9; }));
  }
}

// Both axes are logarithmic, over the octaves that have a point.
std::string Plot(std::span<const Assessment> all) {
  constexpr size_t kMostPoints = 2500;
  constexpr double kLeft = 60, kTop = 20, kSide = 420;
  std::vector<Assessment::Speeds> points;
  for (const Assessment& one : all)
    points.insert(points.end(), one.gflops.begin(), one.gflops.end());
  double low = INFINITY, high = -INFINITY;
  for (const auto [predicted, measured] : points) {
    low = std::min(low, std::floor(std::log2(std::min(predicted, measured))));
    high = std::max(high, std::ceil(std::log2(std::max(predicted, measured))));
  }
  const auto along = [&](double gflops) {
    return kSide * (std::log2(gflops) - low) / (high - low);
  };
  std::string svg = R"svg(<svg xmlns="http://www.w3.org/2000/svg" width="500" height="490"
 font-family="sans-serif" font-size="12" text-anchor="middle">
<rect width="500" height="490" fill="white"/>
<text x="270" y="480">Predicted GFLOPS</text>
<text transform="translate(16 230) rotate(-90)">Measured GFLOPS</text>
)svg";
  for (int octave = 0; octave <= high - low; ++octave) {
    const double tick = std::exp2(low + octave), x = kLeft + along(tick),
                 y = kTop + kSide - along(tick);
    absl::StrAppendFormat(&svg,
                          R"(<path d="M%.0f %g v%g M%g %.0f h%g" stroke="#ddd"/>)"
                          R"(<text x="%.0f" y="458">%g</text><text x="40" y="%.0f">%g</text>)"
                          "\n",
                          x, kTop, kSide, kLeft, y, kSide, x, tick, y + 4, tick);
  }
  svg += "<g fill=\"#1f6fb2\" fill-opacity=\"0.3\">\n";
  for (size_t i = 0; i < points.size(); i += points.size() / kMostPoints + 1) {
    absl::StrAppendFormat(&svg, R"(<circle cx="%.0f" cy="%.0f" r="2"/>)",
                          kLeft + along(points[i].predicted),
                          kTop + kSide - along(points[i].measured));
  }
  absl::StrAppendFormat(&svg, "\n</g>\n<path d=\"M%g %g l%g -%g\" stroke=\"black\"/>\n</svg>\n",
                        kLeft, kTop + kSide, kSide, kSide);
  return svg;
}

Status Judge(std::span<char* const> paths) {
  const SessionOptions options{.threads = absl::GetFlag(FLAGS_threads),
                               .device = absl::GetFlag(FLAGS_gpu) ? kGpu : kCpu};
  Subjects subjects;
  for (const std::string path : paths) {
    WEIR_RETURN_IF_ERROR(
        (HasExtension(path, ".tsv") ? ReadTable : ReadModel)(path, options, subjects)
            .WithContext(path));
  }
  KeepUnseen(options, subjects);
  if (subjects.empty()) return InvalidArgument("no shapes were given");

  ProfileDatabase profiles(subjects[0]->chip.architecture, CacheFolder(kProfileFolder));
  std::vector<Assessment> all;
  std::cout << "shape\tchoices\tus to predict\tpredicted "
               "GFLOPS\trule\tlibrary\tmeasured\tsearched\tprediction\n";
  for (size_t i = 0; i < subjects.size(); i += std::max(absl::GetFlag(FLAGS_every), 1)) {
    const CandidateSet& candidate_set = *subjects[i]->candidate_set;
    const Predictor* predictor = profiles.For(candidate_set);
    if (predictor == nullptr)
      return NotFound("there is no profile for ", candidate_set.chip().architecture);
    const double gflop = 2e-9 * candidate_set.workload().multiply_adds();
    const bool search = candidate_set.WorthTuning() && gflop <= absl::GetFlag(FLAGS_search_gflop);
    WEIR_ASSIGN_OR_RETURN(const Assessment one, Assessment::Of(*subjects[i], *predictor, search));
    const auto speed = [&](std::optional<double> seconds) {
      return seconds ? absl::StrFormat("%.1f", gflop / *seconds) : "";
    };
    std::cout << absl::StreamFormat("%s\t%d\t%.0f\t%s\t%s\t%s\t%s\t%s\t%s\n", one.workload.Sizes(),
                                    one.choices, 1e6 * one.seconds_to_predict, speed(one.predicted),
                                    speed(one.ruled), speed(one.library), speed(one.measured),
                                    speed(one.searched), one.prediction)
              << std::flush;
    all.push_back(one);
  }
  std::cout << "\n" << Summary(all);
  PrintClasses(all);
  const std::string plot = absl::GetFlag(FLAGS_plot);
  return plot.empty() ? Status() : WriteFile(plot, {{Plot(all)}}).WithContext(plot);
}

}  // namespace
}  // namespace weir::tune

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("[OPTION]... (MODEL | SHAPES.tsv)...");
  const std::vector<char*> words = absl::ParseCommandLine(argc, argv);
  const weir::Status status = weir::tune::Judge(std::span(words).subspan(1));
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
