#include "weir/formats/npy.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <iterator>
#include <string>

#include "weir/tests/ops/kernel_testing.h"

namespace weir {
namespace {

using kernel_testing::Near;
using testing::ElementsAre;
using testing::HasSubstr;
using namespace std::string_literals;

std::string Path() { return testing::TempDir() + "tensor.npy"; }

std::string File(const std::string& dictionary, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(dictionary.size());
  return "\x93NUMPY"s + version + '\0' + length + dictionary + data;
}

std::string Dictionary(const std::string& descr, const std::string& shape, bool fortran = false) {
  return "{'descr': '" + descr + "', 'fortran_order': " + (fortran ? "True" : "False") +
         ", 'shape': " + shape + ", }";
}

Result<Tensor> LoadBytes(const std::string& bytes) {
  std::ofstream(Path(), std::ios::binary) << bytes;
  return LoadNpy(Path());
}

Tensor Loaded(const std::string& bytes) {
  const Result<Tensor> tensor = LoadBytes(bytes);
  EXPECT_EQ(tensor.status().message(), "");
  return tensor.ok() ? *tensor : Tensor::Zeros(kString, {0});
}

TEST(NpyTest, WritesWhatNumPyWrites) {
  ASSERT_TRUE(SaveNpy(Tensor::Of<int16_t>({1, -2}, {2}), Path()).ok());
  std::ifstream file(Path(), std::ios::binary);
  const std::string header = Dictionary("<i2", "(2,)");
  EXPECT_EQ(std::string(std::istreambuf_iterator<char>(file), {}),
            File(header + std::string(117 - header.size(), ' ') + "\n", "\x01\x00\xFE\xFF"s));
}

TEST(NpyTest, EveryDTypeAndShapeComesBack) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64, kInt8, kInt16, kInt32, kInt64,
                            kUInt8, kUInt16, kUInt32, kUInt64, kBool, kString}) {
    for (const Shape& shape : {Shape{}, {5}, {0, 3}, {2, 3, 4}}) {
      const Tensor tensor = kernel_testing::Random(dtype, shape, 0, 20);
      ASSERT_TRUE(SaveNpy(tensor, Path()).ok());
      const Result<Tensor> loaded = LoadNpy(Path());
      ASSERT_TRUE(loaded.ok()) << loaded.status();
      EXPECT_TRUE(Near(*loaded, tensor));
    }
  }
}

TEST(NpyTest, ReadsEveryVersionAndBothByteOrders) {
  const Tensor expected = Tensor::Of<uint16_t>({0x0102, 0x0304}, {2});
  for (const char version : {1, 2, 3}) {
    EXPECT_TRUE(Near(Loaded(File(Dictionary(">u2", "(2,)"), "\1\2\3\4", version)), expected));
    EXPECT_TRUE(Near(Loaded(File(Dictionary("<u2", "(2,)"), "\2\1\4\3", version)), expected));
  }
  const std::string unusual = R"({"shape":(2L,),"fortran_order":False,"descr":"=u2"})";
  EXPECT_TRUE(Near(Loaded(File(unusual, "\2\1\4\3")), expected));
}

TEST(NpyTest, ReadsFortranOrder) {
  EXPECT_TRUE(Near(Loaded(File(Dictionary("|u1", "(2, 2, 2)", true), "\1\2\3\4\5\6\7\10")),
                   Tensor::Of<uint8_t>({1, 5, 3, 7, 2, 6, 4, 8}, {2, 2, 2})));
  EXPECT_THAT(*Loaded(File(Dictionary("|S2", "(2, 2)", true), "a\0bbc\0\0d"s)).view<std::string>(),
              ElementsAre("a", "c", "bb", "\0d"s));
}

TEST(NpyTest, UnicodeBecomesUtf8) {
  EXPECT_THAT(*Loaded(File(Dictionary(">U2", "(2,)"), "\0\0\0\xE9\0\0\0\0\0\1\xF6\0\0\0\0z"s))
                   .view<std::string>(),
              ElementsAre("\xC3\xA9", "\xF0\x9F\x98\x80z"));
}

TEST(NpyTest, StringsKeepTheZerosAtTheirEnds) {
  ASSERT_TRUE(SaveNpy(Tensor::Of({"ab\0\0"s, ""s, "\0"s, "c"s}, {4}), Path()).ok());
  EXPECT_THAT(*LoadNpy(Path())->view<std::string>(), ElementsAre("ab\0\0"s, "", "\0"s, "c"));
}

// A member of a zip archive with one uint8, as numpy.savez writes it.
std::string Member(const std::string& name, char value, char compression = 0) {
  const std::string npy = File(Dictionary("|u1", "()"), {value});
  const std::string size = static_cast<char>(npy.size()) + std::string(7, '\0');
  return "PK\3\4\x2d\0\0\0"s + compression + std::string(9, '\0') + std::string(8, '\xff') +
         static_cast<char>(name.size()) + "\0\x14\0"s + name + "\1\0\x10\0"s + size + size + npy;
}

TEST(NpyTest, ReadsAnArchivesOnlyArrayOrTheOneThatIsNamed) {
  EXPECT_THAT(*Loaded(Member("a.npy", 7) + "PK\1\2").view<uint8_t>(), ElementsAre(7));
  EXPECT_THAT(LoadBytes(Member("a.npy", 7) + Member("b.npy", 8)).status().message(),
              HasSubstr("archive of the arrays 'a', 'b'"));
  EXPECT_THAT(*LoadNpy(Path(), "b")->view<uint8_t>(), ElementsAre(8));
  EXPECT_THAT(LoadNpy(Path(), "c").status().message(), HasSubstr("none is called 'c'"));
  EXPECT_THAT(LoadBytes(Member("a.npy", 7, 8)).status().message(), HasSubstr("compressed"));
  const std::string whole = Member("a.npy", 7);
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_FALSE(LoadBytes(whole.substr(0, size)).ok()) << size;
  }
}

TEST(NpyTest, AnyByteButZeroIsTrue) {
  EXPECT_THAT(*Loaded(File(Dictionary("|b1", "(2,)"), "\0\7"s)).view<bool>(),
              ElementsAre(false, true));
}

TEST(NpyTest, ABadFileIsNamedWithItsFault) {
  const std::pair<std::string, std::string> cases[] = {
      {"P6 1 1 255", "not an .npy file"},
      {File(Dictionary("<f4", "()"), "1234", 4), "no version 4"},
      {File(Dictionary("<c8", "()"), "12345678"), "no dtype for its elements, '<c8'"},
      {File(Dictionary("|O", "()"), ""), "no dtype"},
      {File("{'descr': [('x', '<f4')], 'fortran_order': False, 'shape': ()}", ""),
       "one plain type"},
      {File(Dictionary("<f4", "(-1,)"), ""), "one plain type"},
      {File(Dictionary("<f4", "(1000000000000,)"), ""), "truncated"},
      {File(Dictionary("<f4", "(9000000000000000000, 9)"), ""), "too large"},
      {File(Dictionary("<U1", "()"), "\xFF\xFF\xFF\xFF"), "not valid Unicode"},
  };
  for (const auto& [bytes, fault] : cases) {
    EXPECT_THAT(LoadBytes(bytes).status().message(),
                AllOf(HasSubstr("tensor.npy: "), HasSubstr(fault)));
  }
  EXPECT_EQ(LoadNpy(Path() + ".absent").status().code(), StatusCode::kNotFound);
  EXPECT_THAT(SaveNpy(Tensor::Scalar(1), Path() + ".absent/x.npy").message(),
              HasSubstr("cannot write"));
}

TEST(NpyTest, EveryTruncationIsAnError) {
  const std::string whole = File(Dictionary("<i4", "(2,)"), "12345678");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_FALSE(LoadBytes(whole.substr(0, size)).ok()) << size;
  }
}

}  // namespace
}  // namespace weir
