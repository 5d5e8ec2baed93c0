// Non-maximum suppression: the best boxes that no better one overlaps much.

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <queue>

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/images/families.h"
#include "weir/ops/search.h"

namespace weir::host {
namespace {

struct Scored {
  float score;
  int32_t box;
  size_t compared = 0;  // With so many of the chosen ones.

  bool operator<(const Scored& other) const {
    return score != other.score ? score < other.score : box > other.box;
  }
};

struct Suppression {
  int64_t limit;
  float most_overlap;
  float least_score = -std::numeric_limits<float>::infinity();
  float sigma = 0;  // If positive, an overlap only lowers the score.

  // overlap(a, b) is that of two of `count` boxes.
  Result<std::vector<Scored>> Choose(int64_t count, const auto& score, const auto& overlap) const {
    if (limit < 0 || sigma < 0)
      return InvalidArgument(limit < 0 ? "the limit" : "sigma", " cannot be negative");
    if (!std::in_range<int32_t>(count))
      return InvalidArgument("int32 cannot index ", count, " boxes");
    std::vector<Scored> chosen, worthy;
    for (int32_t box = 0; box < count; ++box) {
      if (score(box) > least_score) worthy.push_back({score(box), box});
    }
    for (std::priority_queue waiting(std::less<>(), std::move(worthy));
         !waiting.empty() && std::ssize(chosen) < limit;) {
      Scored next = waiting.top();
      waiting.pop();
      const float before = next.score;
      bool hidden = false;
      for (size_t i = chosen.size(); i-- > next.compared && !hidden;) {
        const float share = overlap(next.box, chosen[i].box);
        if (sigma > 0) next.score *= std::exp(-0.5F / sigma * share * share);
        hidden = sigma > 0 ? !(next.score > least_score) : share > most_overlap;
      }
      next.compared = chosen.size();
      if (hidden) continue;
      next.score == before ? chosen.push_back(next) : waiting.push(next);
    }
    return chosen;
  }
};

// Intersection over union. A box's corners may come in either order.
float Overlap(const float* a, const float* b) {
  float area_a = 1, area_b = 1, shared = 1;
  for (const int axis : {0, 1}) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    area_a *= a_high - a_low;
    area_b *= b_high - b_low;
    shared *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0F);
  }
  return area_a > 0 && area_b > 0 ? shared / (area_a + area_b - shared) : 0;
}

Status CheckOverlap(float most) {
  return most >= 0 && most <= 1
             ? Status()
             : InvalidArgument("the threshold of overlap is ", most, ", not in [0, 1]");
}

// Each version of the op takes one more of the settings as an input, or gives one more output.
struct SuppressionForm {
  int outputs;
  bool pads;
  bool has_overlaps;  // Whether input 0 has those, and not boxes.
  float most_overlap;
};

Params ParseSuppressionForm(AttrReader& attrs) {
  const int outputs = attrs.op().ends_with("V5") ? 3 : attrs.op().ends_with("V4") ? 2 : 1;
  return Params::Of(
      SuppressionForm{outputs, outputs > 1 && attrs.Get<bool>("pad_to_max_output_size"),
                      attrs.op().ends_with("Overlaps"), attrs.Optional("iou_threshold", 0.5F)});
}

Status InferChosen(Inference& node) {
  const auto& form = node.params<SuppressionForm>();
  WEIR_ASSIGN_OR_RETURN(const Shape count, Expect(node, 1, "the scores", {kAny}));
  WEIR_RETURN_IF_ERROR(Expect(node, 0, form.has_overlaps ? "the overlaps" : "the boxes",
                              {count[0], form.has_overlaps ? count[0] : 4})
                           .status());
  for (int i = 2; i < node.num_inputs(); ++i) WEIR_RETURN_IF_ERROR(ExpectScalars(node, {i}));
  WEIR_ASSIGN_OR_RETURN(const int64_t limit, SizeFrom(node, 2, "the limit"));
  node.AddOutput(kInt32, {form.pads ? limit : kAny});
  if (form.outputs == 3) node.AddOutput(node.dtype(1), {form.pads ? limit : kAny});
  if (form.outputs > 1) node.AddOutput(kInt32, {});
  return {};
}

Status ChooseBoxes(const HostCall& call) {
  const auto& form = call.params<SuppressionForm>();
  Suppression rule = {call.in<int32_t>(2)[0], form.most_overlap};
  for (int i = 3; float* setting : {&rule.most_overlap, &rule.least_score, &rule.sigma}) {
    if (i < call.num_inputs())
      *setting = call.input(i).dtype() == kFloat32 ? call.in<float>(i)[0]
                                                   : static_cast<float>(call.in<Float16>(i)[0]);
    ++i;
  }
  if (!form.has_overlaps) WEIR_RETURN_IF_ERROR(CheckOverlap(rule.most_overlap));
  const std::span boxes = call.in<float>(0), scores = call.in<float>(1);
  const auto overlap = [&](int64_t a, int64_t b) {
    return form.has_overlaps ? boxes[a * scores.size() + b] : Overlap(&boxes[4 * a], &boxes[4 * b]);
  };
  WEIR_ASSIGN_OR_RETURN(
      const std::vector<Scored> chosen,
      rule.Choose(std::ssize(scores), [&](int64_t box) { return scores[box]; }, overlap));
  const auto give = [&]<typename T>(int output, T Scored::* field) -> Status {
    WEIR_RETURN_IF_ERROR(call.Make(output, {form.pads ? rule.limit : std::ssize(chosen)}));
    std::fill(std::ranges::transform(chosen, call.out<T>(output).begin(), field).out,
              call.out<T>(output).end(), 0);
    return {};
  };
  WEIR_RETURN_IF_ERROR(give(0, &Scored::box));
  if (form.outputs == 3) WEIR_RETURN_IF_ERROR(give(1, &Scored::score));
  return form.outputs > 1 ? call.GiveIntegers(form.outputs - 1, Ints{std::ssize(chosen)})
                          : Status();
}

constexpr OpDef Suppresses(std::string_view name, const Schema& schema) {
  return InFloat32(Measured<InferChosen, ChooseBoxes>(name, schema, ParseSuppressionForm, {2, 2}));
}

struct Detection {
  bool pads_by_class;
  bool clips;
};

Params ParseDetection(AttrReader& attrs) {
  return Params::Of(Detection{attrs.Get<bool>("pad_per_class"), attrs.Get<bool>("clip_boxes")});
}

Status InferDetections(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape scores, Expect(node, 1, "the scores", Shape::UnknownSizes(3)));
  const int64_t given = node.shape(0).rank() == 4 ? node.shape(0)[2] : kAny;
  WEIR_ASSIGN_OR_RETURN(
      const Shape boxes,
      Expect(node, 0, "the boxes",
             {scores[0], scores[1], given == 1 || given == kAny ? given : scores[2], 4}));
  WEIR_RETURN_IF_ERROR(ExpectScalars(node, {4, 5}));
  WEIR_ASSIGN_OR_RETURN(const int64_t each, SizeFrom(node, 2, "the limit for each class"));
  WEIR_ASSIGN_OR_RETURN(int64_t count, SizeFrom(node, 3, "the limit"));
  if (node.params<Detection>().pads_by_class) {
    WEIR_ASSIGN_OR_RETURN(const int64_t all, MultiplySizes(each, scores[2]));
    count = std::min(count, all);  // kAny is the least.
  }
  node.AddOutput(kFloat32, {boxes[0], count, 4});
  node.AddOutput(kFloat32, {boxes[0], count});
  node.AddOutput(kFloat32, {boxes[0], count});
  node.AddOutput(kInt32, {boxes[0]});
  return {};
}

Status Detect(const HostCall& call) {
  const Suppression rule = {call.in<int32_t>(2)[0], call.in<float>(4)[0], call.in<float>(5)[0]};
  WEIR_RETURN_IF_ERROR(CheckOverlap(rule.most_overlap));
  const int64_t count = call.shape(1)[1], classes = call.shape(1)[2], kinds = call.shape(0)[2],
                room = call.output(1).shape()[1];
  for (const int i : {0, 1, 2}) std::ranges::fill(call.out<float>(i), 0);
  for (int64_t image = 0; image < call.shape(1)[0]; ++image) {
    const auto corners = [&](int64_t box, int64_t label) {
      return &call.in<float>(0)[((image * count + box) * kinds + label % kinds) * 4];
    };
    std::vector<std::pair<Scored, int64_t>> all;
    for (int64_t label = 0; label < classes; ++label) {
      const auto score = [&](int64_t box) {
        return call.in<float>(1)[(image * count + box) * classes + label];
      };
      WEIR_ASSIGN_OR_RETURN(const std::vector<Scored> chosen,
                            rule.Choose(count, score, [&](int64_t a, int64_t b) {
                              return Overlap(corners(a, label), corners(b, label));
                            }));
      for (const Scored& one : chosen) all.emplace_back(one, label);
    }
    std::ranges::stable_sort(all, std::greater(), [](const auto& one) { return one.first.score; });
    all.resize(std::min(std::ssize(all), room));
    call.out<int32_t>(3)[image] = static_cast<int32_t>(all.size());
    for (int64_t at = image * room; const auto& [one, label] : all) {
      std::transform(corners(one.box, label), corners(one.box, label) + 4,
                     &call.out<float>(0)[4 * at], [&](float edge) {
                       return call.params<Detection>().clips ? std::clamp(edge, 0.0F, 1.0F) : edge;
                     });
      call.out<float>(1)[at] = one.score;
      call.out<float>(2)[at++] = static_cast<float>(label);
    }
  }
  return {};
}

constexpr DTypeSet kBoxes = {kFloat32, kFloat16};

constexpr OpDef kSuppressionOps[] = {
    Computed<InferDetections, Detect>(
        "CombinedNonMaxSuppression",
        "boxes: float32, scores: float32, max_output_size_per_class: int32, max_total_size: int32, "
        "iou_threshold: float32, score_threshold: float32 -> nmsed_boxes: float32, nmsed_scores: "
        "float32, nmsed_classes: float32, valid_detections: int32; pad_per_class: bool = false, "
        "clip_boxes: bool = true",
        ParseDetection, {2, 3}),
    Suppresses("NonMaxSuppression",
               "boxes: float32, scores: float32, max_output_size: int32 -> selected_indices: "
               "int32; iou_threshold: float = 0.5"),
    Suppresses("NonMaxSuppressionV2",
               {"boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold -> "
                "selected_indices: int32; T: type = float32, T_threshold: type = float32",
                kBoxes, kBoxes}),
    Suppresses("NonMaxSuppressionV3",
               {"boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold, "
                "score_threshold: T_threshold -> selected_indices: int32; T: type = float32, "
                "T_threshold: type = float32",
                kBoxes, kBoxes}),
    Suppresses("NonMaxSuppressionV4",
               {"boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold, "
                "score_threshold: T_threshold -> selected_indices: int32, valid_outputs: int32; T: "
                "type = float32, T_threshold: type = float32, pad_to_max_output_size: bool = false",
                kBoxes, kBoxes}),
    Suppresses("NonMaxSuppressionV5",
               {"boxes: T, scores: T, max_output_size: int32, iou_threshold: T, score_threshold: "
                "T, soft_nms_sigma: T -> selected_indices: int32, selected_scores: T, "
                "valid_outputs: int32; T: type = float32, pad_to_max_output_size: bool = false",
                kBoxes}),
    Suppresses("NonMaxSuppressionWithOverlaps",
               "overlaps: float32, scores: float32, max_output_size: int32, overlap_threshold: "
               "float32, score_threshold: float32 -> selected_indices: int32"),
};

}  // namespace

std::span<const OpDef> SuppressionOps() { return kSuppressionOps; }

}  // namespace weir::host

weir::Output weir::NonMaxSuppression(const Input& boxes, const Input& scores, const Input& limit,
                                     const Input& iou_threshold, const Input& score_threshold) {
  return AddNode(OpNamed(host::kSuppressionOps, "NonMaxSuppressionV3"),
                 {boxes, scores, limit, iou_threshold, score_threshold});
}
