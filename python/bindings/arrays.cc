#include "weir/python/bindings/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <string>
#include <utility>

#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/graph/node.h"
#include "weir/python/bindings/calls.h"
#include "weir/python/bindings/dlpack.h"

namespace weir::python {
namespace {

// Where NumPy has two numbers for one dtype, it makes arrays with the first.
constexpr std::pair<DType, int> kTypeNumbers[] = {
    {kFloat32, NPY_FLOAT},   {kInt64, NPY_LONG},       {kInt32, NPY_INT},
    {kFloat64, NPY_DOUBLE},  {kBool, NPY_BOOL},        {kUInt8, NPY_UBYTE},
    {kInt8, NPY_BYTE},       {kFloat16, NPY_HALF},     {kInt16, NPY_SHORT},
    {kUInt16, NPY_USHORT},   {kUInt32, NPY_UINT},      {kUInt64, NPY_ULONG},
    {kString, NPY_OBJECT},   {kComplex64, NPY_CFLOAT}, {kInt64, NPY_LONGLONG},
    {kUInt64, NPY_ULONGLONG}};

// Takes over what a function of NumPy's returned, or raises its error.
nb::object Made(void* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(made));
}

PyArrayObject* AsArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }
PyArray_Descr* AsDescr(nb::handle dtype) { return reinterpret_cast<PyArray_Descr*>(dtype.ptr()); }

nb::object DescrOf(DType dtype) {
  const auto* row = std::ranges::find(kTypeNumbers, dtype, &std::pair<DType, int>::first);
  if (row != std::end(kTypeNumbers)) return Made(PyArray_DescrFromType(row->second));
  if (dtype != kBFloat16) return nb::none();
  // NumPy has no bfloat16 of its own.
  const nb::object type = nb::module_::import_("ml_dtypes").attr("bfloat16");
  return Made(PyArray_DescrFromTypeObject(type.ptr()));
}

DType DTypeOfDescr(PyArray_Descr* descr) {
  const auto* row =
      std::ranges::find(kTypeNumbers, descr->type_num, &std::pair<DType, int>::second);
  if (row != std::end(kTypeNumbers)) return row->first;
  if (descr->kind == 'S' || descr->kind == 'U' || descr->kind == 'T') return kString;
  return TextOf(reinterpret_cast<PyObject*>(descr)) == NameOf(kBFloat16) ? kBFloat16
                                                                         : kUnknownDType;
}

Shape ShapeOfArray(PyArrayObject* array) {
  return Shape(std::span<const int64_t>(PyArray_DIMS(array), PyArray_NDIM(array)));
}

nb::object Converted(nb::handle value, DType dtype, int requirements = 0) {
  PyArray_Descr* descr = dtype == kUnknownDType ? nullptr : AsDescr(DescrOf(dtype).release());
  return Made(PyArray_CheckFromAny(value.ptr(), descr, 0, 0, requirements, nullptr));
}

Tensor CopyStrings(nb::handle value) {
  const nb::object objects = Converted(value, kString, NPY_ARRAY_CARRAY_RO);
  Tensor tensor = Tensor::Uninitialized(kString, ShapeOfArray(AsArray(objects)));
  auto* const* item = static_cast<PyObject**>(PyArray_DATA(AsArray(objects)));
  for (std::string& text : Checked(tensor.mutable_view<std::string>())) {
    const nb::handle given = *item++;
    if (nb::bytes bytes; nb::try_cast(given, bytes)) {
      text = ViewOf(bytes);
    } else if (!nb::try_cast(given, text)) {
      Raise(InvalidArgument("it holds ", nb::repr(given).c_str(),
                            ", which is neither a number, bytes nor well-formed text"));
    }
  }
  return tensor;
}

Loan BorrowArray(nb::handle value, bool writable) {
  PyArrayObject* array = AsArray(value);
  const DType dtype = DTypeOfDescr(PyArray_DESCR(array));
  if (dtype == kUnknownDType)
    Raise(InvalidArgument("Weir has no dtype for ", TextOf(value.attr("dtype"))));
  if (writable) {
    if (dtype == kString || !PyArray_ISCARRAY(array))
      Raise(InvalidArgument("it must be a writable, contiguous array of numbers"));
    return {Tensor::Borrow(dtype, PyArray_DATA(array), ShapeOfArray(array)), nb::borrow(value)};
  }
  if (dtype == kString) return {CopyStrings(value)};
  nb::object dense =
      PyArray_ISCARRAY_RO(array) ? nb::borrow(value) : Converted(value, dtype, NPY_ARRAY_CARRAY_RO);
  const void* data = PyArray_DATA(AsArray(dense));
  return {Tensor::Borrow(dtype, data, ShapeOfArray(array)), std::move(dense)};
}

bool IsPythons(nb::handle value) {
  PyObject* object = value.ptr();
  return PyList_Check(object) || PyTuple_Check(object) || PyFloat_Check(object) ||
         PyLong_Check(object) || PyComplex_Check(object) || PyRange_Check(object) ||
         PyUnicode_Check(object) || PyBytes_Check(object);
}

// Whether numbers of one kind may become those of another.
bool Widens(DType from, DType to) {
  const auto order = [](DType dtype) {
    return dtype == kBool ? 0 : kIntegers.contains(dtype) ? 1 : kFloats.contains(dtype) ? 2 : 3;
  };
  return to != kString && order(from) <= order(to);
}

Loan ConvertPythons(nb::handle value, DType wanted) {
  if (wanted == kString) return {CopyStrings(value)};
  const nb::object guess = Converted(value, kUnknownDType);
  const DType found = DTypeOfDescr(PyArray_DESCR(AsArray(guess)));
  // An array of NumPy's own strings would have lost the zero bytes at their ends.
  if (found == kString) return {CopyStrings(value)};
  if (wanted == kUnknownDType || wanted == found ||
      (!Widens(found, wanted) && PyArray_SIZE(AsArray(guess)) != 0))
    return BorrowArray(guess, false);
  const nb::object converted = Converted(guess, wanted, NPY_ARRAY_FORCECAST);
  if (kIntegers.contains(wanted)) {
    const nb::object lost = guess[converted.attr("__ne__")(guess)];
    if (nb::len(lost) != 0) Raise(InvalidArgument(wanted, " cannot hold ", TextOf(lost[0])));
  }
  return BorrowArray(converted, false);
}

nb::object Wrap(DType dtype, const Shape& shape, const void* data, int flags,
                const npy_intp* strides = nullptr) {
  return Made(PyArray_NewFromDescr(&PyArray_Type, AsDescr(DescrOf(dtype).release()), shape.rank(),
                                   shape.begin(), strides, const_cast<void*>(data), flags,
                                   nullptr));
}

nb::object ArrayOfStrings(const Tensor& tensor) {
  nb::object array = Wrap(kString, tensor.shape(), nullptr, 0);
  auto** item = static_cast<PyObject**>(PyArray_DATA(AsArray(array)));
  for (const std::string& text : Checked(tensor.view<std::string>()))
    Py_XDECREF(std::exchange(*item++, BytesOf(text).release().ptr()));
  return array;
}

nb::object ObjectOf(Tensor tensor, nb::handle owner) {
  if (tensor.dtype() == kString) return ArrayOfStrings(tensor);
  if (tensor.borrowed() && !owner.is_valid()) tensor = tensor.CopyToHost();
  Checked(tensor.status());
  if (!TensorAccess::Exclusive(tensor)) tensor = TensorAccess::ReadOnly(std::move(tensor));
  if (tensor.device() == kGpu) return GpuArrayOf({std::move(tensor), nb::borrow(owner)});
  if (tensor.num_elements() == 0) return Wrap(tensor.dtype(), tensor.shape(), nullptr, 0);
  nb::object array = Wrap(tensor.dtype(), tensor.shape(), tensor.data(),
                          tensor.writable() ? NPY_ARRAY_WRITEABLE : 0);
  nb::object base =
      tensor.borrowed()
          ? nb::borrow(owner)
          : nb::capsule(new Tensor(std::move(tensor)), "weir.Tensor",
                        [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  if (PyArray_SetBaseObject(AsArray(array), base.release().ptr()) != 0) throw nb::python_error();
  return array;
}

}  // namespace

void ImportNumPy() {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
}

std::optional<DType> DTypeFrom(nb::handle given) {
  if (std::string name; nb::try_cast(given, name)) {
    if (const DTypeRow* row = FindDType(&DTypeRow::name, name)) return row->dtype;
  }
  PyArray_Descr* descr = nullptr;
  if (given.is_none() || PyArray_DescrConverter(given.ptr(), &descr) == NPY_FAIL) {
    PyErr_Clear();
    return std::nullopt;
  }
  const DType dtype = DTypeOfDescr(AsDescr(nb::steal(reinterpret_cast<PyObject*>(descr))));
  return dtype == kUnknownDType ? std::nullopt : std::optional(dtype);
}

nb::handle DTypeToPython(DType dtype) {
  try {
    return DescrOf(dtype).release();
  } catch (nb::python_error& error) {
    error.restore();
    return {};
  }
}

Loan Borrow(nb::handle value, const LoanOptions& options) {
  if (PyArray_Check(value.ptr())) return BorrowArray(value, options.writable);
  if (nb::hasattr(value, "__dlpack__")) return BorrowForeign(value, options);
  if (options.writable) Raise(InvalidArgument("it must be an array"));
  if (IsPythons(value)) return ConvertPythons(value, options.dtype);
  return BorrowArray(Converted(value, kUnknownDType), false);
}

Array ArrayOf(Tensor tensor, nb::handle owner) {
  return nb::steal<Array>(ObjectOf(std::move(tensor), owner).release());
}

Loan Compacted(const Tensor& first, const int64_t* strides) {
  // Only the bytes matter, and NumPy by itself has no bfloat16.
  const DType dtype = first.dtype() == kBFloat16 ? kUInt16 : first.dtype();
  std::vector<npy_intp> steps(strides, strides + first.shape().rank());
  for (npy_intp& step : steps) step *= SizeOf(dtype);
  const nb::object view = Wrap(dtype, first.shape(), first.data(), 0, steps.data());
  nb::object copy = Made(PyArray_NewCopy(AsArray(view), NPY_CORDER));
  const void* data = PyArray_DATA(AsArray(copy));
  return {Tensor::Borrow(first.dtype(), data, first.shape()), std::move(copy)};
}

Input InputOf(nb::handle value) {
  if (Output output; nb::try_cast(value, output, /*convert=*/false)) return output;
  if (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr())) {
    if (nb::len(value) == 0) return std::vector<int64_t>();
    bool is_computed = false;
    for (const nb::handle item : value) is_computed |= nb::isinstance<Output>(item);
    if (is_computed) {
      std::vector<Input> items;
      for (const nb::handle item : value) items.push_back(InputOf(item));
      return Stack(items);
    }
  }
  const Loan loan = Borrow(value);
  Tensor copy = loan.tensor.CopyToHost();
  constexpr DTypeSet kOfPython = {kBool, kInt64, kUInt64, kFloat64};
  if (IsPythons(value) && kOfPython.contains(copy.dtype()))
    return GraphAccess::Numbers(std::move(copy));
  return copy;
}

const Tensor& Loans::Add(nb::handle value, absl::FunctionRef<Output()> tensor,
                         LoanOptions options) {
  try {
    if (!PyArray_Check(value.ptr())) options.dtype = tensor().dtype();
    Loan loan = Borrow(value, options);
    owners_.push_back(std::move(loan.owner));
    return tensors_.emplace_back(std::move(loan.tensor));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
    Raise(
        InvalidArgument("the value for '", Checked(tensor()).name(), "': ", TextOf(error.value())));
  }
}

void Loans::AddEach(nb::handle values, std::span<const Output> tensors,
                    const LoanOptions& options) {
  if (const size_t count = nb::len(values); count != tensors.size())
    Raise(InvalidArgument("it takes ", Counted(tensors.size(), "array"), ", not ", count));
  for (size_t i = 0; i < tensors.size(); ++i) Add(values[i], [&] { return tensors[i]; }, options);
}

std::vector<Array> Loans::ArraysOf(std::vector<Tensor> results) const {
  std::vector<Array> arrays;
  arrays.reserve(results.size());
  for (Tensor& result : results) {
    nb::handle owner;
    for (size_t i = 0; i < tensors_.size() && result.borrowed(); ++i) {
      const auto offset = reinterpret_cast<uintptr_t>(result.data()) -
                          reinterpret_cast<uintptr_t>(tensors_[i].data());
      if (offset + result.num_bytes() <= tensors_[i].num_bytes() &&
          offset < tensors_[i].num_bytes())
        owner = owners_[i];
    }
    arrays.push_back(ArrayOf(std::move(result), owner));
  }
  return arrays;
}

}  // namespace weir::python
