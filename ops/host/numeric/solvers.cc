// Linear algebra on each matrix of a batch. It is all computed in float64.

#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <limits>

#include "weir/core/cancel.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/geometry/loop_nest.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/numeric/families.h"
#include "weir/ops/matmul.h"
#include "weir/ops/reshape.h"

namespace weir::host {
namespace {

using Matrix = Eigen::MatrixXd;

constexpr DTypeSet kSolvable = {kFloat32, kFloat64};

struct System {
  bool transposed;
  bool lower;
};

Params ParseSystem(AttrReader& attrs) {
  return Params::Of(System{attrs.Optional("adjoint", false), attrs.Optional("lower", true)});
}

Shape BatchOf(const Shape& matrices) { return AxesOf(matrices, 0, matrices.rank() - 2); }

Result<Shape> SquareShape(const Inference& node) {
  const Shape& shape = node.shape(0);
  if (!shape.has_rank()) return shape;
  if (shape.rank() < 2 || !Shape{shape[shape.rank() - 1]}.CompatibleWith({shape[shape.rank() - 2]}))
    return InvalidArgument("the matrices must be square");
  return shape;
}

Result<Shape> DeterminantsShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape shape, SquareShape(node));
  return shape.has_rank() ? BatchOf(shape) : shape;
}

// The two batches broadcast.
Result<Shape> SolutionShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape left, SquareShape(node));
  const Shape& right = node.shape(1);
  if (!left.has_rank() || !right.has_rank()) return Shape::UnknownRank();
  if (right.rank() < 2) return InvalidArgument("the right-hand sides must be matrices");
  WEIR_ASSIGN_OR_RETURN(const Shape batch, Broadcast(BatchOf(left), BatchOf(right)));
  WEIR_ASSIGN_OR_RETURN(const Shape each,
                        Merge(AxesFrom(right, right.rank() - 2), {left[left.rank() - 1], kAny}));
  return Joined(batch, each);
}

template <typename T>
using Stored = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// The matrix of `all` that goes with position `index` of `batch`.
Matrix MatrixAt(const Tensor& all, const Shape& batch, int64_t index) {
  const Ints strides = StridesOf(BatchOf(all.shape()), batch.rank());
  const int64_t rows = all.shape()[all.shape().rank() - 2], columns = all.shape().sizes().back();
  int64_t first = 0;
  for (int axis = batch.rank() - 1; axis >= 0; index /= batch[axis--])
    first += index % batch[axis] * strides[axis] * rows * columns;
  if (all.dtype() == kFloat64)
    return Eigen::Map<const Stored<double>>(ElementsOf<double>(all).data() + first, rows, columns);
  return Eigen::Map<const Stored<float>>(ElementsOf<float>(all).data() + first, rows, columns)
      .cast<double>();
}

// `kCompute` turns `result`, which starts as the second input's matrix if there is one, into the
// answer.
template <Status (*kCompute)(const System& system, const Matrix& matrix, Matrix& result),
          bool kGivesMatrices = true>
Status ForEachMatrix(const HostCall& call) {
  const Shape batch = kGivesMatrices ? BatchOf(call.output(0).shape()) : call.output(0).shape();
  for (int64_t i = 0; i < batch.num_elements(); ++i) {
    Matrix result = call.num_inputs() == 2 ? MatrixAt(call.input(1), batch, i) : Matrix();
    if (const Status status =
            kCompute(call.params<System>(), MatrixAt(call.input(0), batch, i), result);
        !status.ok())
      return status.WithContext(absl::StrCat("matrix ", i));
    if (call.output_dtype(0) == kFloat64) {
      Eigen::Map<Stored<double>>(&call.out<double>(0)[i * result.size()], result.rows(),
                                 result.cols()) = result;
    } else {
      Eigen::Map<Stored<float>>(&call.out<float>(0)[i * result.size()], result.rows(),
                                result.cols()) = result.cast<float>();
    }
    WEIR_RETURN_IF_ERROR(CancelScope::Check());
  }
  return {};
}

// Only the lower triangle is read. As in TensorFlow, a matrix that is not positive definite gives
// NaN.
Status Factorise(const System& /*system*/, const Matrix& matrix, Matrix& result) {
  const Eigen::LLT<Matrix> factors(matrix);
  result = factors.matrixLLT();
  if (factors.info() != Eigen::Success)
    result.setConstant(std::numeric_limits<double>::quiet_NaN());
  result.triangularView<Eigen::StrictlyUpper>().setZero();
  return {};
}

Status Solve(const System& system, const Matrix& matrix, Matrix& result) {
  const Eigen::PartialPivLU<Matrix> factors(system.transposed ? Matrix(matrix.transpose())
                                                              : matrix);
  if ((factors.matrixLU().diagonal().array() == 0).any())
    return InvalidArgument("it has no inverse");
  result = Matrix(factors.solve(result));
  return {};
}

Status Invert(const System& system, const Matrix& matrix, Matrix& result) {
  result = Matrix::Identity(matrix.rows(), matrix.rows());
  return Solve(system, matrix, result);
}

Status SolveTriangle(const System& system, const Matrix& given, Matrix& result) {
  const Matrix matrix = system.transposed ? Matrix(given.transpose()) : given;
  if ((matrix.diagonal().array() == 0).any()) return InvalidArgument("it has no inverse");
  system.lower != system.transposed ? matrix.triangularView<Eigen::Lower>().solveInPlace(result)
                                    : matrix.triangularView<Eigen::Upper>().solveInPlace(result);
  return {};
}

Status Determine(const System& /*system*/, const Matrix& matrix, Matrix& result) {
  result = Matrix::Constant(
      1, 1, matrix.size() == 0 ? 1 : Eigen::PartialPivLU<Matrix>(matrix).determinant());
  return {};
}

std::vector<Output> InverseGradient(const Backward& op) {
  const bool plain = !op.params<System>().transposed;
  return {-BatchMatMul(op.y(), BatchMatMul(op.dy(), op.y(), {!plain, plain}), {plain})};
}

constexpr OpDef WithGradient(OpDef op, GradientRule gradient) {
  op.gradient = gradient;
  op.no_gradient = "";
  return op;
}

constexpr OpDef kInverse = WithGradient(
    Computed<InferWithShape<SquareShape>, ForEachMatrix<Invert>>(
        "MatrixInverse", {"input: T -> output: T; adjoint: bool = false", kSolvable}, ParseSystem),
    InverseGradient);

std::vector<Output> DeterminantGradient(const Backward& op) {
  return {ExpandDims(ExpandDims(op.dy() * op.y(), -1), -1) *
          AddNode(kInverse, {op.x()}, {{"adjoint", true}})};
}

constexpr OpDef kSolverOps[] = {
    Computed<InferWithShape<SquareShape>, ForEachMatrix<Factorise>>(
        "Cholesky", {"input: T -> output: T", kSolvable}, ParseSystem),
    WithGradient(Computed<InferWithShape<DeterminantsShape>, ForEachMatrix<Determine, false>>(
                     "MatrixDeterminant", {"input: T -> output: T", kSolvable}, ParseSystem),
                 DeterminantGradient),
    kInverse,
    Computed<InferWithShape<SolutionShape>, ForEachMatrix<Solve>>(
        "MatrixSolve", {"matrix: T, rhs: T -> output: T; adjoint: bool = false", kSolvable},
        ParseSystem),
    Computed<InferWithShape<SolutionShape>, ForEachMatrix<SolveTriangle>>(
        "MatrixTriangularSolve",
        {"matrix: T, rhs: T -> output: T; lower: bool = true, adjoint: bool = false", kSolvable},
        ParseSystem),
};

}  // namespace

std::span<const OpDef> SolverOps() { return kSolverOps; }

}  // namespace weir::host
