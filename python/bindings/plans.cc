// Plans, their runners and their profiles.

#include <algorithm>
#include <bit>

#include "weir/python/bindings/arrays.h"
#include "weir/python/bindings/parts.h"
#include "weir/python/bindings/sessions.h"
#include "weir/session/inspect/plan_view.h"
#include "weir/tools/picture/pictures.h"

namespace weir::python {
namespace {

using Outs = std::optional<std::vector<Array>>;

// Calls run(inputs, outputs), with the caller's arrays as the outputs if there are any.
std::vector<Array> RunInto(const GraphPlan& plan, const nb::args& inputs, const Outs& out,
                           absl::FunctionRef<void(std::span<Tensor>, std::span<Tensor>)> run) {
  Loans fed;
  fed.AddEach(inputs, plan.feeds);
  if (out) {
    Loans written;
    written.AddEach(nb::cast(*out), plan.fetches, {.writable = true});
    run(fed.tensors(), written.tensors());
    return *out;
  }
  std::vector<Tensor> results(plan.fetches.size());
  run(fed.tensors(), results);
  return fed.ArraysOf(std::move(results));
}

struct BoundRunner {
  GraphPlan plan;
  std::vector<Loans> in_flight;  // The runner waits for the GPU as it goes, so these go after it.
  Unshared<Runner> runner;
};

void Enqueue(BoundRunner& self, const nb::args& inputs, const std::vector<ArrayLike>& out,
             uintptr_t stream) {
  Loans fed, written;
  fed.AddEach(inputs, self.plan.feeds, {.stream = stream});
  written.AddEach(nb::cast(out), self.plan.fetches, {.writable = true, .stream = stream});
  const absl::Cleanup keep = [&] { self.in_flight.insert(self.in_flight.end(), {fed, written}); };
  self.runner.Use([&](Runner& runner) {
    return runner.Enqueue(fed.tensors(), written.tensors(), std::bit_cast<void*>(stream));
  });
}

void DefineRunner(nb::module_& module) {
  nb::class_<BoundRunner>(
      module, "Runner",
      "A plan bound to one set of shapes, with memory of its own, for one thread at a time.")
      .def_prop_ro("output_shapes",
                   [](const BoundRunner& self) { return self.runner.idle().output_shapes(); })
      .def(
          "run",
          [](BoundRunner& self, const nb::args& inputs, const Outs& out,
             std::optional<double> timeout) {
            return RunInto(self.plan, inputs, out, [&](auto fed, auto written) {
              self.runner.Use([&](Runner& runner) { return runner.Run(fed, written); }, timeout);
            });
          },
          "inputs"_a, "out"_a = nb::none(), "timeout"_a = nb::none(),
          "As Plan.run, for inputs of the bound shapes.")
      .def(
          "enqueue", Enqueue, "inputs"_a, "out"_a, "stream"_a,
          "Runs in the order of a CUDA stream, given by its address, and may return before the GPU "
          "has finished. The arrays are kept until `wait`.")
      .def(
          "wait",
          [](BoundRunner& self) {
            self.runner.Use([](Runner& runner) { return runner.Wait(); });
            self.in_flight.clear();
          },
          "Returns when all that was enqueued is done.");
}

struct PlanProfile : RunProfile {
  GraphPlan plan;
  std::vector<Shape> shapes;
};

PlanProfile ProfilePlan(const GraphPlan& plan, const nb::args& inputs, int runs) {
  Loans fed;
  fed.AddEach(inputs, plan.feeds);
  std::vector<Shape> shapes(plan.feeds.size());
  std::ranges::transform(fed.tensors(), shapes.begin(), &Tensor::shape);
  return {Released([&] { return plan.Profile(fed.tensors(), runs); }), plan, shapes};
}

void DefineProfile(nb::module_& module) {
  nb::class_<StepProfile>(module, "StepProfile", "What one step of a plan took, in one run.")
      .def_ro("ops", &StepProfile::ops)
      .def_ro("node", &StepProfile::node)
      .def_ro("kernel", &StepProfile::kernel)
      .def_ro("device", &StepProfile::device)
      .def_ro("calls", &StepProfile::calls)
      .def_ro("seconds", &StepProfile::seconds)
      .def_ro("flops", &StepProfile::flops)
      .def_ro("bytes", &StepProfile::bytes);
  nb::class_<PlanProfile>(module, "Profile",
                          "Where the time of a run goes. Print it, or show it in a notebook.")
      .def_ro("seconds", &PlanProfile::seconds, "The median time of a run.")
      .def_ro("steps", &PlanProfile::steps)
      .def("save_trace", Slow([](const PlanProfile& profile, const std::filesystem::path& path) {
             return SaveTrace(profile, path);
           }),
           "path"_a, "Writes a file that Perfetto opens.")
      .def("__str__", Slow([](const PlanProfile& profile) -> Result<std::string> {
             return profile.ToString(MeasureLimits(profile.plan.threads));
           }))
      .def("_repr_svg_", [](const PlanProfile& profile) {
        const PlanView view =
            Released([&] { return PlanAccess::View(profile.plan, profile.shapes, profile); });
        return picture::ToSvg(picture::DrawPlan(view.steps, std::nullopt));
      });
}

}  // namespace

void DefinePlans(nb::module_& module) {
  DefineRunner(module);
  DefineProfile(module);
  nb::class_<GraphPlan>(
      module, "Plan",
      "A graph compiled for certain feeds and fetches. Any number of threads may run it at once.")
      .def_ro("feeds", &GraphPlan::feeds)
      .def_ro("fetches", &GraphPlan::fetches)
      .def(
          "run",
          [](const GraphPlan& plan, const nb::args& inputs, const Outs& out,
             std::optional<double> timeout) {
            return RunInto(plan, inputs, out, [&](auto fed, auto written) {
              Released([&] { return plan.Run(fed, written); }, timeout);
            });
          },
          "inputs"_a, "out"_a = nb::none(), "timeout"_a = nb::none(),
          "Takes an array for each feed, and gives one for each fetch. With `out`, the fetches are "
          "written straight into those arrays.")
      .def(
          "bind",
          [](const GraphPlan& plan, const std::vector<Shape>& shapes) {
            return BoundRunner{plan, {}, Unshared(Released([&] { return plan.Bind(shapes); }))};
          },
          "shapes"_a, "Does now all that a first run would do for feeds of these shapes.")
      .def("describe", Slow([](const GraphPlan& plan, const std::vector<Shape>& shapes) {
             return plan.Describe(shapes);
           }),
           "shapes"_a,
           "The steps for feeds of these shapes, with their devices, kernels and memory.")
      .def("profile", ProfilePlan, "inputs"_a, "runs"_a = 10,
           "Runs the plan once to warm up and then `runs` times, with all their effects, and times "
           "each step.");
}

}  // namespace weir::python
