#include "weir/mpi/exchange.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <thread>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_join.h"
#include "weir/core/errors.h"

namespace weir::mpi {
namespace {

using Kind = Collective::Kind;
using Seconds = std::chrono::duration<double>;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// Most messages between ranks that are both there take less than the shortest nap.
constexpr Clock::duration kSpin = 50us;

// A nap makes a transfer late by a part of its age, up to a limit.
constexpr int kNapsPerAge = 4;
constexpr Clock::duration kLongestNap = 1ms;

// A rank that is later than this has other work, and the core that waits for it should be idle.
constexpr Clock::duration kLongestHurry = 10ms;

// MPI counts in ints.
constexpr int64_t kMostPerTransfer = std::numeric_limits<int>::max();

// "rank 1 is", "ranks 0 and 2 are", "ranks 0, 1, 2, 4 and 59 more are".
std::string RanksAre(std::span<const int> ranks) {
  constexpr size_t kMostShown = 4;
  if (ranks.size() == 1) return absl::StrCat("rank ", ranks[0], " is");
  const size_t first = std::min(ranks.size() - 1, kMostShown);
  const size_t rest = ranks.size() - first;
  return absl::StrCat("ranks ", absl::StrJoin(ranks.first(first), ", "), " and ",
                      rest == 1 ? absl::StrCat(ranks.back()) : absl::StrCat(rest, " more"), " are");
}

Status OutOfStep(std::span<const std::string> descriptions) {
  constexpr size_t kMostGroups = 4;
  std::vector<std::vector<int>> groups;
  for (int rank = 0; rank < std::ssize(descriptions); ++rank) {
    const auto alike = std::ranges::find(groups, descriptions[rank],
                                         [&](const auto& ranks) { return descriptions[ranks[0]]; });
    (alike == groups.end() ? groups.emplace_back() : *alike).push_back(rank);
  }
  const auto format = [&](std::string* out, const std::vector<int>& ranks) {
    absl::StrAppend(out, RanksAre(ranks), " at ", descriptions[ranks[0]]);
  };
  return Error(
      StatusCode::kFailedPrecondition, "the ranks are out of step: ",
      absl::StrJoin(std::span(groups).first(std::min(groups.size(), kMostGroups)), "; ", format),
      groups.size() > kMostGroups ? "; and so on" : "");
}

template <typename T>
void Divide(Tensor& sums, int divisor) {
  for (T& sum : std::span(static_cast<T*>(sums.mutable_data()), sums.num_elements())) {
    sum /= static_cast<T>(divisor);
  }
}

}  // namespace

std::string Collective::Describe() const {
  if (kind == Kind::kMeeting) return label;
  Shape shape = data.shape();
  if (kind == Kind::kGather) shape.set(0, kAny);
  const std::string action = kind == Kind::kSum      ? "the sum"
                             : kind == Kind::kMean   ? "the mean"
                             : kind == Kind::kGather ? "a gather"
                                                     : absl::StrCat("rank ", root, "'s broadcast");
  return absl::StrCat(label, ", ", action, " of ", data.dtype(), shape);
}

Exchange::Exchange(Transport* transport, Seconds timeout)
    : transport_(transport), place_(transport ? transport->place() : Place()), timeout_(timeout) {}

Result<Delivery> Exchange::Perform(Collective collective) {
  if (place_.size == 1) return Delivery{std::move(collective.data)};
  WEIR_RETURN_IF_ERROR(failure_);
  description_ = collective.Describe();
  times_out_ = collective.times_out;
  all_have_come_ = false;
  stranded_ = true;  // Unless it succeeds, or fails in a way that every rank sees.
  Result<Delivery> delivery = Attempt(collective);
  failure_ = delivery.status();
  if (delivery.ok()) stranded_ = false;
  return delivery;
}

Result<Delivery> Exchange::Attempt(Collective& collective) {
  const Card own{static_cast<uint32_t>(absl::ComputeCrc32c(description_)), std::ssize(description_),
                 collective.kind == Kind::kGather ? collective.data.shape()[0] : 0};
  WEIR_ASSIGN_OR_RETURN(const std::vector<Card> cards, ShowCards(own));
  all_have_come_ = true;
  if (std::ranges::count(cards, own.digest, &Card::digest) != place_.size) {
    WEIR_ASSIGN_OR_RETURN(const std::vector<std::string> descriptions, GatherDescriptions(cards));
    stranded_ = false;
    return OutOfStep(descriptions);
  }
  if (!collective.data.ok()) return Delivery();
  if (collective.kind == Kind::kGather) return GatherRows(collective.data, cards);
  WEIR_RETURN_IF_ERROR(TransferInPlace(collective));
  if (collective.kind == Kind::kMean) {
    const auto divide = collective.data.dtype() == kFloat64 ? Divide<double> : Divide<float>;
    divide(collective.data, place_.size);
  }
  return Delivery{std::move(collective.data)};
}

Result<std::vector<Exchange::Card>> Exchange::ShowCards(const Card& own) {
  WEIR_ASSIGN_OR_RETURN(const Tensor bytes,
                        Gather(&own, std::vector<int>(place_.size, sizeof(Card)), kUInt8,
                               {place_.size, sizeof(Card)}));
  std::vector<Card> cards(place_.size);
  std::memcpy(cards.data(), bytes.data(), bytes.num_bytes());
  return cards;
}

Result<std::vector<std::string>> Exchange::GatherDescriptions(std::span<const Card> cards) {
  std::vector<int> sizes(cards.size());
  std::ranges::transform(cards, sizes.begin(), &Card::description_bytes);
  WEIR_ASSIGN_OR_RETURN(const Tensor text, Gather(description_.data(), sizes, kUInt8,
                                                  {std::reduce(sizes.begin(), sizes.end())}));
  std::vector<std::string> descriptions(cards.size());
  for (size_t rank = 0; rank < cards.size(); ++rank) {
    descriptions[rank].assign(static_cast<const char*>(text.data()) + offsets_[rank], sizes[rank]);
  }
  return descriptions;
}

Result<Delivery> Exchange::GatherRows(const Tensor& own, std::span<const Card> cards) {
  Shape shape = own.shape();
  shape.set(0, 1);
  const int64_t row_bytes = shape.num_elements() * SizeOf(own.dtype());
  Delivery delivery;
  std::vector<int> sizes;
  int64_t rows = 0;
  for (const Card& card : cards) {
    if (std::ssize(sizes) == place_.rank) delivery.first_row = rows;
    rows += card.rows;
    if (row_bytes > 0 && rows > kMostPerTransfer / row_bytes) {
      stranded_ = false;
      return Unimplemented(description_, ", would give 2 GiB or more");
    }
    sizes.push_back(static_cast<int>(card.rows * row_bytes));
  }
  shape.set(0, rows);
  WEIR_ASSIGN_OR_RETURN(delivery.data, Gather(own.data(), std::move(sizes), own.dtype(), shape));
  return delivery;
}

Status Exchange::TransferInPlace(const Collective& collective) {
  buffer_ = collective.data;
  const DType dtype = buffer_.dtype();
  const auto element = static_cast<int64_t>(SizeOf(dtype));
  const int64_t most = kMostPerTransfer / element;
  for (int64_t first = 0; first < buffer_.num_elements(); first += most) {
    void* const part = static_cast<std::byte*>(buffer_.mutable_data()) + first * element;
    const int count = static_cast<int>(std::min(most, buffer_.num_elements() - first));
    WEIR_RETURN_IF_ERROR(
        Complete(collective.kind == Kind::kSum || collective.kind == Kind::kMean
                     ? transport_->StartSum(part, count, dtype)
                     : transport_->StartBroadcast(part, count * element, collective.root)));
  }
  buffer_ = Tensor();
  return {};
}

Result<Tensor> Exchange::Gather(const void* own, std::vector<int> sizes, DType dtype,
                                const Shape& shape) {
  buffer_ = Tensor::Uninitialized(dtype, shape);
  WEIR_RETURN_IF_ERROR(buffer_.status());
  if (buffer_.num_elements() != 0) {
    sizes_ = std::move(sizes);
    offsets_.resize(sizes_.size());
    std::exclusive_scan(sizes_.begin(), sizes_.end(), offsets_.begin(), 0);
    auto* const all = static_cast<std::byte*>(buffer_.mutable_data());
    std::copy_n(static_cast<const std::byte*>(own), sizes_[place_.rank],
                all + offsets_[place_.rank]);
    WEIR_RETURN_IF_ERROR(Complete(transport_->StartGather(all, sizes_, offsets_)));
  }
  return std::exchange(buffer_, Tensor());
}

Status Exchange::Complete(const Status& started) {
  WEIR_RETURN_IF_ERROR(started);
  const Clock::time_point start = Clock::now();
  while (true) {
    WEIR_ASSIGN_OR_RETURN(const bool done, transport_->Poll());
    if (done) return {};
    const Clock::duration waited = Clock::now() - start;
    if (times_out_ && waited > timeout_) {
      return Error(StatusCode::kDeadlineExceeded, "rank ", place_.rank, " has waited ",
                   timeout_.count(), " s (InitOptions::timeout) for the others at ", description_);
    }
    Pause(waited);
  }
}

void Exchange::AddWaiters(int count) {
  const std::scoped_lock lock(pace_mutex_);
  waiters_ += count;
  if (count > 0) hurried_.notify_one();
}

void Exchange::Pause(Clock::duration age) {
  if (age < kSpin) return;
  std::unique_lock lock(pace_mutex_);
  const auto in_hurry = [&] { return waiters_ > 0 && (all_have_come_ || age < kLongestHurry); };
  if (!hurried_.wait_for(lock, std::min(age / kNapsPerAge, kLongestNap), in_hurry)) return;
  lock.unlock();
  std::this_thread::yield();  // With more ranks than cores, the one that is late needs this core.
}

}  // namespace weir::mpi
