// The only file that includes MPI's header. Users of the package compile it, so it needs nothing
// else but the installed headers.

// MPI's own C++ bindings are obsolete, and would need another library.
#define MPICH_SKIP_MPICXX 1
#define OMPI_SKIP_MPICXX 1
#include <mpi.h>

#include <string>

#include "weir/mpi/transport.h"

namespace weir::mpi {
namespace {

Status Checked(int code) {
  if (code == MPI_SUCCESS) return {};
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, text, &length);
  return {StatusCode::kUnavailable, "MPI failed: " + std::string(text, length)};
}

bool Finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

Status TooLate() {
  return {StatusCode::kFailedPrecondition, "the program has already called MPI_Finalize"};
}

MPI_Datatype DatatypeOf(DType dtype) {
  // clang-format off
  switch (dtype) {
    case kFloat32: return MPI_FLOAT;
    case kFloat64: return MPI_DOUBLE;
    case kInt8:    return MPI_INT8_T;
    case kInt16:   return MPI_INT16_T;
    case kInt32:   return MPI_INT32_T;
    case kInt64:   return MPI_INT64_T;
    case kUInt8:   return MPI_UINT8_T;
    case kUInt16:  return MPI_UINT16_T;
    case kUInt32:  return MPI_UINT32_T;
    case kUInt64:  return MPI_UINT64_T;
    default:       return MPI_DATATYPE_NULL;
  }
  // clang-format on
}

class MpiTransport final : public Transport {
 public:
  // MPI's default is to end the job on an error, and that holds until the last line.
  explicit MpiTransport(bool owns_mpi) : owns_mpi_(owns_mpi) {
    MPI_Comm_dup(MPI_COMM_WORLD, &ranks_);  // So the program's own collectives never meet ours.
    MPI_Comm_rank(ranks_, &place_.rank);
    MPI_Comm_size(ranks_, &place_.size);
    MPI_Comm host = MPI_COMM_NULL;
    MPI_Comm_split_type(ranks_, MPI_COMM_TYPE_SHARED, place_.rank, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &place_.local_rank);
    MPI_Comm_free(&host);
    MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN);
  }

  Place place() const override { return place_; }

  Status StartSum(void* data, int count, DType dtype) override {
    if (Finalized()) return TooLate();
    return Checked(
        MPI_Iallreduce(MPI_IN_PLACE, data, count, DatatypeOf(dtype), MPI_SUM, ranks_, &request_));
  }

  Status StartBroadcast(void* data, int bytes, int root) override {
    if (Finalized()) return TooLate();
    return Checked(MPI_Ibcast(data, bytes, MPI_BYTE, root, ranks_, &request_));
  }

  Status StartGather(void* data, std::span<const int> sizes,
                     std::span<const int> offsets) override {
    if (Finalized()) return TooLate();
    return Checked(MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, data, sizes.data(), offsets.data(),
                                   MPI_BYTE, ranks_, &request_));
  }

  Result<bool> Poll() override {
    int done = 0;
    const Status status = Checked(MPI_Test(&request_, &done, MPI_STATUS_IGNORE));
    return status.ok() ? Result<bool>(done != 0) : status;
  }

  Status Close() override {
    if (Finalized()) return TooLate();
    const Status freed = Checked(MPI_Comm_free(&ranks_));
    return freed.ok() && owns_mpi_ ? Checked(MPI_Finalize()) : freed;
  }

  void Abort(int exit_status) override {
    if (!Finalized()) MPI_Abort(MPI_COMM_WORLD, exit_status);
  }

 private:
  const bool owns_mpi_;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  MPI_Request request_ = MPI_REQUEST_NULL;
  Place place_;
};

Result<std::unique_ptr<Transport>> OpenTransport() {
  if (Finalized()) return TooLate();
  int initialized = 0;
  MPI_Initialized(&initialized);
  int threading = MPI_THREAD_SINGLE;
  const Status status = Checked(
      initialized != 0 ? MPI_Query_thread(&threading)
                       : MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading));
  if (!status.ok()) return status;
  if (threading < MPI_THREAD_MULTIPLE) {
    return Status(StatusCode::kFailedPrecondition,
                  "Weir calls MPI from a thread of its own, and so needs MPI_THREAD_MULTIPLE");
  }
  return std::make_unique<MpiTransport>(/*owns_mpi=*/initialized == 0);
}

}  // namespace

Status Init(const InitOptions& options) { return Join(OpenTransport, options); }

}  // namespace weir::mpi
