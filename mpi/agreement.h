// Collectives on what the ranks know, rather than on tensors. `subject` is a plural noun.

#ifndef WEIR_MPI_AGREEMENT_H_
#define WEIR_MPI_AGREEMENT_H_

#include <span>
#include <string>
#include <string_view>

#include "weir/formats/safetensors.h"

namespace weir::mpi {

// One of a list of things that the ranks should have alike.
struct Fact {
  std::string identity;  // What is compared.
  std::string text;      // What a message calls it.
};

// Fails on every rank, and names the first difference, unless all have the same facts.
Status CheckAlike(std::string_view subject, std::span<const Fact> facts);

// Rank 0's `entries`, or its error.
Result<Metadata> FromFirstRank(std::string_view subject, const Result<Metadata>& entries);

}  // namespace weir::mpi

#endif  // WEIR_MPI_AGREEMENT_H_
