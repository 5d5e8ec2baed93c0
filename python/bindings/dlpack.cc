#include "weir/python/bindings/dlpack.h"

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <utility>

#include "dlpack/dlpack.h"
#include "weir/core/errors.h"
#include "weir/core/gpu/gpu_memory.h"
#include "weir/formats/dlpack.h"
#include "weir/python/bindings/calls.h"
#include "weir/python/bindings/parts.h"
#include "weir/session/runtime/backend.h"

namespace weir::python {
namespace {

struct GpuArray : Loan {};

// CUDA's legacy default stream, in DLPack's numbers and in CUDA's own. DLPack has no stream 0.
constexpr uintptr_t kDefaultStream = 1;

template <typename Managed>
constexpr const char* kCapsuleName =
    std::same_as<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";

template <typename Managed>
Managed* Within(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName<Managed>));
}

Status WaitForDefaultStream(int gpu) {
  struct Opened {
    std::shared_ptr<Device> device;
    std::unique_ptr<Queue> queue;
  };
  thread_local std::map<int, Opened> gpus;
  auto& [device, queue] = gpus[gpu];
  if (device == nullptr) {
    WEIR_ASSIGN_OR_RETURN(device, OpenCudaPlugin({.index = gpu}));
  }
  const GpuScope scope(GpuMemory::Of(*device));
  if (queue == nullptr) {
    WEIR_ASSIGN_OR_RETURN(queue, device->NewQueue());
  }
  WEIR_RETURN_IF_ERROR(queue->Follow(std::bit_cast<void*>(kDefaultStream)));
  return queue->Wait();
}

nb::object CapsuleFrom(nb::handle value, const nb::object& stream) {
  try {
    return value.attr("__dlpack__")("stream"_a = stream, "max_version"_a = std::pair(1, 0));
  } catch (const nb::python_error& error) {
    // This is how the protocol tells a library from before version 1.
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return value.attr("__dlpack__")("stream"_a = stream);
}

// The capsule is not marked as used, so it stays the owner.
template <typename Managed>
Loan BorrowFrom(Managed managed, nb::object capsule, bool writable) {
  managed.deleter = nullptr;
  const Result<Tensor> dense = FromDLPack(&managed);
  const int64_t* strides = std::exchange(managed.dl_tensor.strides, nullptr);
  Tensor tensor = Checked(FromDLPack(&managed));
  if (!dense.ok() && tensor.device() == kCpu && !writable) return Compacted(tensor, strides);
  Checked(dense.status());
  if (writable && !tensor.writable()) Raise(InvalidArgument("it is read-only"));
  return {writable ? Tensor::Borrow(tensor.dtype(), tensor.mutable_data(), tensor.shape(),
                                    tensor.device())
                   : Tensor::Borrow(tensor.dtype(), tensor.data(), tensor.shape(), tensor.device()),
          std::move(capsule)};
}

// The receiver may let go on any thread, and at any time.
Tensor Owning(const Loan& loan) {
  const Tensor& tensor = loan.tensor;
  if (!tensor.borrowed()) return tensor;
  const auto release = [owner = loan.owner.inc_ref().ptr()] {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire acquired;
    Py_DECREF(owner);
  };
  return TensorAccess::ReadOnly(Tensor::Adopt(tensor.dtype(), const_cast<void*>(tensor.data()),
                                              tensor.shape(), release, tensor.device()));
}

template <typename Managed>
nb::object CapsuleOf(Managed* managed) {
  return nb::steal(PyCapsule_New(managed, kCapsuleName<Managed>, [](PyObject* capsule) {
    if (auto* unused = Within<Managed>(capsule)) unused->deleter(unused);
  }));
}

using Pair = std::pair<int, int>;

Pair DeviceOfArray(const GpuArray& array) {
  DLManagedTensorVersioned* managed = Checked(ToDLPackVersioned(array.tensor));
  const DLDevice device = managed->dl_tensor.device;
  managed->deleter(managed);
  return {device.device_type, device.device_id};
}

Tensor OnHost(const GpuArray& array) {
  return Released([&]() -> Result<Tensor> {
    Tensor copy = array.tensor.CopyToHost();
    WEIR_RETURN_IF_ERROR(copy.status());
    return copy;
  });
}

// A run has ended before its results are seen, so no stream has anything to wait for.
nb::object ExportArray(const GpuArray& array, std::optional<int64_t> /*stream*/,
                       std::optional<Pair> max_version, std::optional<Pair> device,
                       std::optional<bool> copy) {
  const bool to_host = device && device->first == kDLCPU && copy != false;
  if (!to_host && (copy == true || (device && *device != DeviceOfArray(array))))
    throw nb::buffer_error("a GpuArray is shared where it lies, or copied to the host");
  const Tensor tensor = to_host ? OnHost(array) : Owning(array);
  if (max_version && max_version->first >= 1) return CapsuleOf(Checked(ToDLPackVersioned(tensor)));
  if (!tensor.writable()) throw nb::buffer_error("it is read-only, which takes DLPack 1.0 to say");
  return CapsuleOf(Checked(ToDLPack(tensor)));
}

}  // namespace

Loan BorrowForeign(nb::handle value, const LoanOptions& options) {
  if (GpuArray* own; nb::try_cast(value, own, /*convert=*/false)) return *own;
  const nb::object device = value.attr("__dlpack_device__")();
  const bool on_gpu = nb::cast<int>(device[0]) == kDLCUDA;
  const uintptr_t stream = std::max(options.stream.value_or(0), kDefaultStream);
  nb::object capsule = CapsuleFrom(value, on_gpu ? nb::cast(stream) : nb::none());
  if (on_gpu && !options.stream) {
    Released([gpu = nb::cast<int>(device[1])] { return WaitForDefaultStream(gpu); });
  }
  if (auto* managed = Within<DLManagedTensorVersioned>(capsule))
    return BorrowFrom(*managed, std::move(capsule), options.writable);
  if (auto* managed = Within<DLManagedTensor>(capsule))
    return BorrowFrom(*managed, std::move(capsule), options.writable);
  Raise(InvalidArgument("its __dlpack__ gave no capsule of DLPack's"));
}

nb::object GpuArrayOf(Loan loan) { return nb::cast(GpuArray{std::move(loan)}); }

void DefineGpuArrays(nb::module_& module) {
  nb::class_<GpuArray>(module, "GpuArray",
                       "A fetch that lies on the GPU. Feed it again, pass it to another library's "
                       "from_dlpack, or copy it to the host with numpy.asarray.")
      .def_prop_ro("dtype", [](const GpuArray& array) { return array.tensor.dtype(); })
      .def_prop_ro("shape", [](const GpuArray& array) { return array.tensor.shape(); })
      .def(
          "__array__",
          [](const GpuArray& array, const Anything& /*dtype*/, std::optional<bool> copy) {
            if (copy == false) throw nb::value_error("a GpuArray reaches the host only as a copy");
            return ArrayOf(OnHost(array));
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack__", ExportArray, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", DeviceOfArray)
      .def("__repr__", [](const GpuArray& array) {
        return absl::StrCat("<weir.GpuArray ", array.tensor.dtype(), array.tensor.shape(), ">");
      });
}

}  // namespace weir::python
