// Training on several processes, which mpirun starts. weir.h does not reach this header, and only a
// program that links the library for MPI may use it. See docs/distributed.md.
//
// A collective is something that all the ranks do together. Each rank must come to the same ones in
// the same order, so run them from one thread. If they come to different ones, each gets an error
// that says so, and every later collective repeats it.

#ifndef WEIR_MPI_MPI_H_
#define WEIR_MPI_MPI_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "weir/formats/checkpoint.h"
#include "weir/nn/optimizers.h"
#include "weir/session/session.h"

namespace weir {
namespace [[gnu::visibility("default")]] mpi {

// The job.

struct InitOptions {
  // How long a collective waits for a rank that is alive but does not come.
  std::chrono::duration<double> timeout = std::chrono::minutes(30);
};

// Joins the job, once, before anything else here is used. Without mpirun the job has one rank. If
// the program has initialised MPI itself, that must be with MPI_THREAD_MULTIPLE.
Status Init(const InitOptions& options = {});

// Leaves the job together with the other ranks, and returns the first failure of any collective.
// The program's exit does this too, so only one that calls MPI_Finalize itself needs to.
Status Finalize();

// Before Init these are 0, 1 and 0.
int Rank();
int Size();
int LocalRank();  // Among the ranks on this host.

// The totals of the collectives that this rank has completed.
struct Traffic {
  int64_t collectives = 0;
  int64_t bytes = 0;  // In their results. What crosses the network depends on MPI's algorithm.
};

Traffic ReadTraffic();

// Ops. Each is a collective of the runs that need it, and takes any dtype but kString. The gradient
// is that of the sum of all the ranks' losses.

enum class Reduction : uint8_t { kSum, kMean };
using enum Reduction;

// The sum or the mean of each element over the ranks. A sum takes numbers, and a mean floats.
Output AllReduce(const Input& x, Reduction reduction);

// The `x` of the rank `root`. The others give one of the same dtype and shape.
Output Broadcast(const Input& x, int root = 0);

// Each rank's `x` in turn, joined along the first axis, which alone may differ in size.
Output AllGather(const Input& x);

// Data-parallel training. These functions are collectives.

struct DataParallelOptions {
  // Gradients are sent once they add up to this many bytes. 0 is an eighth of them all, but at
  // least 64 KiB and at most 16 MiB.
  int64_t bucket_bytes = 0;
  // Whether each step also averages the float variables that the forward pass writes, such as batch
  // norm's moving statistics. Otherwise each rank has its own.
  bool average_statistics = true;
};

// As their namesakes in nn, but each step takes the mean of the ranks' gradients, before it clips
// them. They check that the ranks have built the same step, and call BroadcastVariables.
Output Minimize(const Session& session, const Output& loss, const nn::Optimizer& optimizer,
                const nn::StepOptions& step = {}, const DataParallelOptions& options = {});
Output Minimize(const Session& session, const Output& loss, const std::vector<Output>& variables,
                const nn::Optimizer& optimizer, const nn::StepOptions& step = {},
                const DataParallelOptions& options = {});
Output ApplyGradients(const Session& session, const std::vector<Output>& gradients,
                      const std::vector<Output>& variables, const nn::Optimizer& optimizer,
                      const nn::StepOptions& step = {}, const DataParallelOptions& options = {});

// Gives all the graph's variables rank 0's values. It also moves each random op's stream to a place
// that follows from rank 0's and differs for each rank, so that their dropout does too.
Status BroadcastVariables(const Session& session);

// weir::RestoreCheckpoint on rank 0, which alone needs the file, and then BroadcastVariables. Every
// rank gets the metadata or the error.
Result<Metadata> RestoreCheckpoint(const Session& session, const std::filesystem::path& path,
                                   const RestoreOptions& options = {});

}  // namespace mpi
}  // namespace weir

#endif  // WEIR_MPI_MPI_H_
