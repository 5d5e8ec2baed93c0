#include <bit>
#include <cstring>
#include <fstream>
#include <numeric>
#include <sstream>

#include "absl/crc/crc32c.h"
#include "weir/proto/event.pb.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::ElementsAre;

// Takes `count` bytes and the checksum that follows them.
std::string Take(std::istream& file, size_t count) {
  std::string bytes(count, '\0');
  uint32_t masked = 0;
  file.read(bytes.data(), static_cast<int64_t>(count)).read(reinterpret_cast<char*>(&masked), 4);
  EXPECT_EQ(std::rotl(masked - 0xA282EAD8, 15), static_cast<uint32_t>(absl::ComputeCrc32c(bytes)));
  return bytes;
}

std::vector<proto::Event> EventsOf(const EventWriter& writer) {
  std::vector<proto::Event> events;
  for (std::ifstream file(writer.path()); file.peek() != EOF;) {
    uint64_t length = 0;
    std::memcpy(&length, Take(file, 8).data(), 8);
    EXPECT_TRUE(events.emplace_back().ParseFromString(Take(file, length)));
  }
  return events;
}

TEST(Events, AreRecordsThatCanBeReadAtOnce) {
  const EventWriter writer = Must(EventWriter::Create(testing::TempDir() + "new/folder"));
  EXPECT_THAT(writer.Scalar("loss", 7, 0.25), IsOk());
  EXPECT_THAT(writer.Histogram("spread", 8, Tensor::Of({0, 30, 30, 2}, {2, 2})), IsOk());
  EXPECT_THAT(writer.Histogram("level", 9, Tensor::Zeros(kFloat16, {3})), IsOk());

  const std::vector<proto::Event> events = EventsOf(writer);
  ASSERT_EQ(events.size(), 4);
  EXPECT_EQ(events[0].file_version(), "brain.Event:2");
  EXPECT_EQ(events[1].step(), 7);
  EXPECT_EQ(events[1].summary().value(0).tag(), "loss");
  EXPECT_EQ(events[1].summary().value(0).simple_value(), 0.25);
  const proto::Histogram& spread = events[2].summary().value(0).histo();
  EXPECT_THAT(
      (std::array{spread.min(), spread.max(), spread.num(), spread.sum(), spread.sum_squares()}),
      ElementsAre(0, 30, 4, 62, 1804));
  EXPECT_THAT((std::array{spread.bucket(0), spread.bucket(1), spread.bucket(29)}),
              ElementsAre(1, 1, 2));
  EXPECT_THAT(events[3].summary().value(0).histo().bucket(), ElementsAre(3));
}

TEST(Events, BadValuesAndFoldersAreNamed) {
  const EventWriter writer = Must(EventWriter::Create(testing::TempDir()));
  EXPECT_THAT(writer.Histogram("w", 0, Tensor::Of({1.F, NAN}, {2})),
              FailsWith("'w': element 1 is nan"));
  EXPECT_THAT(writer.Histogram("w", 0, Tensor::Scalar(true)), FailsWith("needs numbers"));
  EXPECT_THAT(writer.Scalar("co\xfbt", 0, 1), FailsWith("is not UTF-8"));
  EXPECT_EQ(EventsOf(writer).size(), 1);
  EXPECT_THAT(EventWriter::Create(writer.path()), FailsWith("cannot make it"));
}

}  // namespace
}  // namespace weir
