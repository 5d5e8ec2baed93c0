// The two halves of TensorFlow's print.

#include <algorithm>
#include <concepts>
#include <iostream>
#include <limits>

#include "absl/strings/charconv.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/text/families.h"

namespace weir::host {
namespace {

// The type's sure digits if they read back as the same number, and otherwise all that it takes.
template <std::floating_point T>
std::string Printed(T number) {
  std::string text = absl::StrFormat("%.*g", std::numeric_limits<T>::digits10, number);
  T read = 0;
  absl::from_chars(text.data(), text.data() + text.size(), read);
  if (read == number) return text;
  return absl::StrFormat("%.*g", std::numeric_limits<T>::max_digits10, number);
}

std::string Printed(std::integral auto number) { return absl::StrCat(+number); }
std::string Printed(Float16 number) { return Printed(static_cast<float>(number)); }
std::string Printed(BFloat16 number) { return Printed(static_cast<float>(number)); }
std::string Printed(const std::string& bytes) { return "\"" + absl::Utf8SafeCEscape(bytes) + "\""; }

// Appends the block of `sizes` at `first`, with only `ends` items at each end of a longer axis.
template <typename T>
void PrintBlock(const T* first, std::span<const int64_t> sizes, size_t depth, int64_t ends,
                std::string& text) {
  if (sizes.empty()) {
    text += Printed(*first);
    return;
  }
  const std::span inner = sizes.subspan(1);
  const int64_t stride = Shape(inner).num_elements();
  const std::string gap =
      inner.empty() ? " " : std::string(inner.size(), '\n') + std::string(depth + 1, ' ');
  text += "[";
  for (int64_t i = 0; i < sizes[0]; ++i) {
    if (i == ends && sizes[0] - ends > ends) {
      text += gap + "...";
      i = sizes[0] - ends - 1;
      continue;
    }
    if (i != 0) text += gap;
    PrintBlock(first + i * stride, inner, depth + 1, ends, text);
  }
  text += "]";
}

struct Template {
  std::vector<std::string> parts;
  int64_t ends;
};

Params ParseTemplate(AttrReader& attrs) {
  return Params::Of(Template{
      absl::StrSplit(attrs.Get<std::string>("template"), attrs.Get<std::string>("placeholder")),
      attrs.Get<int64_t>("summarize")});
}

Status InferFilledTemplate(Inference& node) {
  const size_t places = node.params<Template>().parts.size() - 1;
  if (std::cmp_not_equal(places, node.num_inputs()))
    return InvalidArgument("the template has ", Counted(places, "place"), " for ",
                           Counted(node.num_inputs(), "input"));
  for (int i = 0; i < node.num_inputs(); ++i) {
    WEIR_RETURN_IF_ERROR(ExpectDType(node, i, kOrdered));
    if (node.shape(i).rank() > kMaxRank)
      return InvalidArgument("input ", i, " has over ", kMaxRank,
                             " axes");  // It bounds the recursion.
  }
  node.AddOutput(kString, {});
  return {};
}

Status FillTemplate(const HostCall& call) {
  const auto& [parts, ends] = call.params<Template>();
  std::string& text = call.out<std::string>(0)[0] = parts[0];
  for (int i = 0; i < call.num_inputs(); ++i) {
    const int64_t count = call.input(i).num_elements();
    WEIR_RETURN_IF_ERROR(
        VisitDType<kOrdered>(call.input(i).dtype(), [&]<typename T>(std::type_identity<T>) {
          PrintBlock(call.in<T>(i).data(), call.shape(i).sizes(), 0,
                     ends < 0 ? count : std::min(ends, count), text);
        }));
    text += parts[i + 1];
  }
  return {};
}

struct Destination {
  bool is_output;
  std::string end;
};

// TensorFlow can also append to a file, which no model may.
Params ParseDestination(AttrReader& attrs) {
  return Params::Of(
      Destination{ParseChoice(attrs, "output_stream",
                              {"stdout", "stderr", "log(info)", "log(warning)", "log(error)"}) == 0,
                  attrs.Get<std::string>("end")});
}

Status InferPrint(Inference& node) { return ExpectScalars(node, {0}); }

Status Print(const HostCall& call) {
  const auto& [is_output, end] = call.params<Destination>();
  (is_output ? std::cout : std::cerr) << call.strings(0)[0] + end << std::flush;
  return {};
}

constexpr OpDef kPrintingOps[] = {
    Stateful(Measured<InferPrint, Print>(
        "PrintV2", "input: string ->; output_stream: string = 'stderr', end: string = '\n'",
        ParseDestination)),
    Measured<InferFilledTemplate, FillTemplate>(
        "StringFormat",
        "inputs: T... -> output: string; template: string = '%s', placeholder: string = '%s', "
        "summarize: int = 3",
        ParseTemplate),
};

}  // namespace

std::span<const OpDef> PrintingOps() { return kPrintingOps; }

}  // namespace weir::host
