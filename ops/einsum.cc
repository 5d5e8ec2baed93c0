// Einsum has no kernel. Each operand is regrouped into matrices, these are multiplied, and the
// product is spread out again. None of that needs a shape until Bind.

#include "weir/ops/einsum.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/einsum_product.h"
#include "weir/ops/families.h"
#include "weir/ops/geometry/subscripts.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/matmul.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/repeat.h"

namespace weir {
namespace {

struct Equation {
  std::vector<std::string> operands;
  std::string result;

  std::string ToString() const {
    return absl::StrReplaceAll(absl::StrCat(absl::StrJoin(operands, ","), "->", result),
                               {{".", "..."}});
  }
};

bool Has(std::string_view subscripts, char label) {
  return subscripts.find(label) != std::string_view::npos;
}

bool WellFormed(std::string_view subscripts) {
  return std::ranges::count(subscripts, kEllipsis) <= 1 &&
         std::ranges::all_of(subscripts,
                             [](char c) { return c == kEllipsis || absl::ascii_isalpha(c); });
}

Params ParseEquation(AttrReader& attrs) {
  const auto text = attrs.Get<std::string>("equation");
  const std::string compact = absl::StrReplaceAll(text, {{"...", "."}, {" ", ""}});
  const std::vector<std::string> sides = absl::StrSplit(compact, "->");
  const Equation equation{absl::StrSplit(sides.front(), ','), sides.back()};
  const auto comes_once_from_an_operand = [&](char label) {
    return std::ranges::count(equation.result, label) == 1 &&
           (label == kEllipsis || Has(sides.front(), label));
  };
  if (sides.size() != 2 || std::ranges::count(text, '.') != 3 * std::ranges::count(compact, '.') ||
      !std::ranges::all_of(equation.operands, WellFormed) || !WellFormed(equation.result) ||
      !std::ranges::all_of(equation.result, comes_once_from_an_operand)) {
    attrs.Fail("equation", absl::StrCat("is '", text, "' but must be like 'ij,jk->ik'"));
  }
  return Params::Of(equation);
}

// The operands are the inputs from kFirst on.
template <int kFirst>
Result<Shape> EinsumShape(const Inference& node) {
  const auto& [operands, result] = node.params<Equation>();
  if (std::ssize(operands) != node.num_inputs() - kFirst) {
    return InvalidArgument("the equation has ", Counted(operands.size(), "operand"));
  }
  if (operands.size() > 2) return InvalidArgument("it takes at most 2 inputs");
  LabelSizes sizes;
  for (int i = 0; i < std::ssize(operands); ++i) {
    WEIR_RETURN_IF_ERROR(sizes.Learn(operands[i], node.shape(kFirst + i)));
  }
  if (!Has(result, kEllipsis) && sizes.ShapeOf(".").rank() > 0) {
    return InvalidArgument("the result needs '...' for the axes ", sizes.ShapeOf("."));
  }
  return sizes.ShapeOf(result);
}

// _EinsumAxes(product, a, b) is the product with one axis for each label. It has the operands too,
// so that the whole equation is still checked.
Result<Shape> SpreadShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(Shape shape, EinsumShape<1>(node));
  if (shape.known() && node.shape(0).known() &&
      shape.num_elements() != node.shape(0).num_elements()) {
    return InvalidArgument("the product does not have the elements of ", shape);
  }
  return shape;
}

Params ParseRegrouping(AttrReader& attrs) {
  const Regrouping regrouping{attrs.Get<std::string>("subscripts"),
                              attrs.Get<std::vector<std::string>>("groups")};
  std::string labels = regrouping.subscripts;
  std::ranges::sort(labels);
  labels.erase(std::ranges::unique(labels).begin(), labels.end());
  if (!WellFormed(regrouping.subscripts) ||
      !std::ranges::is_permutation(labels, regrouping.Order()) ||
      (attrs.op() == "_RegroupView" && regrouping.Order() != regrouping.subscripts)) {
    attrs.Fail("groups", "must have each label of the subscripts once");
  }
  return Params::Of(regrouping);
}

Result<Shape> RegroupedShape(const Inference& node) {
  const auto& [subscripts, groups] = node.params<Regrouping>();
  LabelSizes sizes;
  WEIR_RETURN_IF_ERROR(sizes.Learn(subscripts, node.shape(0)));
  Shape shape;
  for (const std::string& group : groups) {
    shape =
        Joined(shape, group == Regrouping::kSpread ? sizes.ShapeOf(".")
                                                   : Shape{sizes.ShapeOf(group).num_elements()});
  }
  return shape;
}

std::vector<Output> LowerEinsum(const Node& node);
std::vector<Output> EinsumGradient(const Backward& op);

constexpr OpDef kEinsumOps[] = {
    {.name = "Einsum",
     .schema = {"inputs: T*N -> output: T; equation: string", kFloats | kIndices},
     .parse = ParseEquation,
     .infer = InferWithShape<EinsumShape<0>>,
     .lower = LowerEinsum,
     .gradient = EinsumGradient},
    {.name = "_EinsumAxes",
     .schema = Schema::Unchecked("product: T, operands: T*N -> output: T; equation: string"),
     .parse = ParseEquation,
     .infer = InferWithShape<SpreadShape>,
     .traits = {.view = true}},
    {.name = "_Regroup",
     .schema = Schema::Unchecked("x: T -> y: T; subscripts: string, groups: [string]"),
     .parse = ParseRegrouping,
     .infer = InferWithShape<RegroupedShape>},
    {.name = "_RegroupView",
     .schema = Schema::Unchecked("x: T -> y: T; subscripts: string, groups: [string]"),
     .parse = ParseRegrouping,
     .infer = InferWithShape<RegroupedShape>,
     .traits = {.view = true}},
};

// The distinct labels of `subscripts` that `wanted` accepts, in order.
std::string Select(std::string_view subscripts, const auto& wanted) {
  std::string labels;
  for (const char label : subscripts) {
    if (wanted(label) && !Has(labels, label)) labels += label;
  }
  return labels;
}

// Regroups `x`, and sums over the labels that are in no group.
Output Regroup(const Output& x, const std::string& subscripts, std::vector<std::string> groups) {
  Regrouping regrouping{subscripts, std::move(groups)};
  const std::string summed =
      Select(subscripts, [kept = regrouping.Order()](char c) { return !Has(kept, c); });
  if (!summed.empty()) regrouping.groups.push_back(summed);
  const OpDef& op = regrouping.Order() == subscripts ? OpNamed(kEinsumOps, "_RegroupView")
                                                     : OpNamed(kEinsumOps, "_Regroup");
  const Output regrouped =
      AddNode(op, {x}, {{"subscripts", subscripts}, {"groups", regrouping.groups}});
  return summed.empty() ? regrouped : Sum(regrouped, -1);
}

// Gives `x` the axes of `result`, which may have an ellipsis though `subscripts` has none.
Output Arrange(const Output& x, const std::string& subscripts, std::string_view result) {
  std::vector<std::string> groups;
  for (const char label : Select(result, [&](char c) { return Has(subscripts, c); })) {
    groups.emplace_back(label == kEllipsis ? Regrouping::kSpread : std::string_view(&label, 1));
  }
  return Regroup(x, subscripts, groups);
}

// The product of two operands as matrices, and the labels of its elements in their order.
std::pair<Output, std::string> Multiply(const Node& node, const Equation& equation) {
  const std::string& a = equation.operands[0];
  const std::string& b = equation.operands[1];
  const auto kept = [&](char c) { return Has(equation.result, c); };
  const std::string batch =
      Select(a, [&](char c) { return Has(b, c) && kept(c) && c != kEllipsis; });
  const std::string depth = Select(a, [&](char c) { return Has(b, c) && !kept(c); });
  const std::string rows = Select(a, [&](char c) { return !Has(b, c) && kept(c); });
  const std::string columns = Select(b, [&](char c) { return !Has(a, c) && kept(c); });
  Regrouping leading;
  if (Has(a, kEllipsis) && Has(b, kEllipsis) && kept(kEllipsis))
    leading.groups.emplace_back(Regrouping::kSpread);
  if (!batch.empty()) leading.groups.push_back(batch);

  // An operand that already lies the other way round is left so, and the product transposes it.
  const auto factor = [&](int i, std::string first, std::string second, bool& transposed) {
    transposed = !first.empty() && equation.operands[i] == leading.Order() + second + first;
    if (transposed) std::swap(first, second);
    std::vector<std::string> groups = leading.groups;
    groups.insert(groups.end(), {first, second});
    return Regroup(node.input(i), equation.operands[i], groups);
  };
  MatMulOptions options;
  const Output left = factor(0, rows, depth, options.transpose_a);
  const Output right = factor(1, depth, columns, options.transpose_b);
  return {(leading.groups.empty() ? MatMul : BatchMatMul)(left, right, options),
          leading.Order() + rows + columns};
}

// Puts the axes of `x`, which has a letter for each, in the order of `wanted`.
Output Reorder(const Output& x, std::string_view letters, std::string_view wanted) {
  std::vector<int64_t> axes;
  for (const char letter : wanted) axes.push_back(static_cast<int64_t>(letters.find(letter)));
  return letters == wanted ? x : Transpose(x, axes);
}

// A batch of products that merges no axes, as attention's are, in the ops that rules know.
std::optional<Output> AsBatchProduct(const Equation& equation, const Output& x, const Output& y,
                                     bool broadcasts) {
  const std::string &a = equation.operands[0], &b = equation.operands[1], &result = equation.result;
  if (x.shape().rank() != std::ssize(a) || y.shape().rank() != std::ssize(b)) return std::nullopt;
  const std::string batch = Select(result, [&](char c) { return Has(a, c) && Has(b, c); });
  const std::string depth = Select(a, [&](char c) { return Has(b, c) && !Has(result, c); });
  const std::string rows = Select(result, [&](char c) { return !Has(b, c); });
  const std::string columns = Select(result, [&](char c) { return !Has(a, c); });
  if (batch.empty() || depth.size() != 1 || rows.size() != 1 || columns.size() != 1 ||
      a.size() != result.size() || b.size() != result.size() || Has(a + b + result, kEllipsis)) {
    return std::nullopt;
  }
  if (broadcasts && x.shape()[a.find(depth)] != y.shape()[b.find(depth)]) return std::nullopt;
  const bool transpose_a = a == batch + depth + rows, transpose_b = b == batch + columns + depth;
  // Like a letter, and unlike BatchMatMulV2, the first version does not broadcast.
  const Output product = AddNode(
      *std::ranges::find(MatMulOps(), broadcasts ? "BatchMatMulV2" : "BatchMatMul", &OpDef::name),
      {Reorder(x, a, transpose_a ? a : batch + rows + depth),
       Reorder(y, b, transpose_b ? b : batch + depth + columns)},
      {{"adj_x", transpose_a}, {"adj_y", transpose_b}});
  return Reorder(product, batch + rows + columns, result);
}

std::vector<Output> LowerEinsum(const Node& node) {
  const auto& equation = node.params.as<Equation>();
  if (node.inputs.size() == 2) {
    const auto batch = AsBatchProduct(equation, node.input(0), node.input(1), /*broadcasts=*/false);
    if (batch) return {*batch};
  }
  const auto [product, labels] =
      node.inputs.size() == 2
          ? Multiply(node, equation)
          : std::pair(Arrange(node.input(0), equation.operands[0], equation.result),
                      equation.result);
  std::vector<Input> inputs = {product};
  for (const Value& operand : node.inputs) inputs.emplace_back(operand.output());
  const Output spread = AddNode(OpNamed(kEinsumOps, "_EinsumAxes"), inputs,
                                {{"equation", Equation{equation.operands, labels}.ToString()}});
  return {Arrange(spread, labels, equation.result)};
}

// A tensor with its subscripts.
struct Term {
  Output value;
  std::string labels;
};

Term Contract(const std::vector<Term>& terms, const std::string& labels) {
  if (terms.size() == 1 && terms[0].labels == labels) return terms[0];
  Equation equation{.result = labels};
  std::vector<Output> operands;
  for (const Term& term : terms) {
    equation.operands.push_back(term.labels);
    operands.push_back(term.value);
  }
  return {Einsum(equation.ToString(), operands), labels};
}

// Gives out letters that an equation does not have. If none is left, Einsum will refuse the '?'.
class SpareLetters {
 public:
  explicit SpareLetters(const Equation& equation)
      : letters_(Select("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
                        [used = equation.ToString()](char c) { return !Has(used, c); })) {}

  char Take() { return taken_ < letters_.size() ? letters_[taken_++] : '?'; }

 private:
  std::string letters_;
  size_t taken_ = 0;
};

// Einsum sums over letters but not over an ellipsis, so this writes one out if it can.
void SpellEllipsis(std::vector<Term>& terms, SpareLetters& spare) {
  const auto& [dy, labels] = terms[0];
  if (!Has(labels, kEllipsis) || !dy.shape().has_rank()) return;
  std::string letters(dy.shape().rank() + 1 - labels.size(), ' ');
  std::ranges::generate(letters, [&] { return spare.Take(); });
  for (Term& term : terms) absl::StrReplaceAll({{".", letters}}, &term.labels);
}

// It is the product of dy and the other operand. That is then repeated along each axis that the
// operand alone summed over, and laid along the diagonal where the operand has a letter twice.
Output OperandGradient(const Backward& op, int input) {
  const auto& equation = op.params<Equation>();
  const Output x = op.x(input);
  std::string own = equation.operands[input];
  SpareLetters spare(equation);
  std::vector<Term> terms = {{op.dy(), equation.result}};
  if (op.num_inputs() == 2) terms.push_back({op.x(1 - input), equation.operands[1 - input]});
  if (!Has(own, kEllipsis)) SpellEllipsis(terms, spare);
  const std::string at_hand = terms.front().labels + terms.back().labels;

  // The ellipsis goes in front, where any axes that it was broadcast along can be summed.
  const std::string front = Has(at_hand + own, kEllipsis) ? "." : "";
  const auto is_letter = [](char c) { return c != kEllipsis; };
  Term dx =
      Contract(terms, front + Select(own, [&](char c) { return is_letter(c) && Has(at_hand, c); }));
  const Tensor one = ScalarLike(x, 1), zero = ScalarLike(x, 0);
  for (int i = 0, count = static_cast<int>(own.size()); i < count; ++i) {
    const char label = own[i];
    const std::string before = own.substr(0, i);
    if (Has(dx.labels, label) && !Has(before, label)) continue;
    const Output size = SizeAlong(x, Has(before, kEllipsis) ? i - count : i);
    if (Has(before, label)) own[i] = spare.Take();
    const Term factor = own[i] == label
                            ? Term{Fill(Stack({size}), one), {label}}
                            : Term{OneHot(Range(0, size), size, one, zero), {label, own[i]}};
    dx = Contract({dx, factor}, dx.labels + own[i]);
  }

  if (terms.size() == 2 && Has(terms[1].labels, kEllipsis)) {
    const std::string letters = Select(own, is_letter);
    const Term like = Contract({{x, own}}, Has(own, kEllipsis) ? front + letters : letters);
    const Output wide = Contract({dx}, front + letters).value;
    dx = {SumToShapeOf(wide, like.value, static_cast<int>(letters.size())), like.labels};
  }
  return Contract({dx}, own).value;
}

std::vector<Output> EinsumGradient(const Backward& op) {
  return EachWanted(op, [&](int input) { return OperandGradient(op, input); });
}

}  // namespace

std::span<const OpDef> EinsumOps() { return kEinsumOps; }

std::optional<Output> AsBroadcastProduct(std::string_view equation, const Output& a,
                                         const Output& b) {
  const Attrs attrs = {{"equation", std::string(equation)}};
  AttrReader reader(attrs);
  const auto parsed = ParseEquation(reader).as<Equation>();
  if (!reader.status().ok() || parsed.operands.size() != 2) return std::nullopt;
  return AsBatchProduct(parsed, a, b, /*broadcasts=*/true);
}

Output Einsum(std::string_view equation, const Inputs& operands) {
  return AddNode(OpNamed(kEinsumOps, "Einsum"), operands.items(),
                 {{"equation", std::string(equation)}, {"N", std::ssize(operands.items())}});
}

}  // namespace weir
