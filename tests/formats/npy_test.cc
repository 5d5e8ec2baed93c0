#include "weir/formats/npy.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "weir/formats/npz.h"
#include "weir/tests/ops/kernel_testing.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using kernel_testing::Near;
using testing::ElementsAre;
using testing::HasSubstr;
using namespace std::string_literals;

std::string NpyPath() { return testing::TempDir() + "tensor.npy"; }

std::string NpyFile(const std::string& dictionary, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(dictionary.size());
  return "\x93NUMPY"s + version + '\0' + length + dictionary + data;
}

std::string Dictionary(const std::string& descr, const std::string& shape, bool fortran = false) {
  return "{'descr': '" + descr + "', 'fortran_order': " + (fortran ? "True" : "False") +
         ", 'shape': " + shape + ", }";
}

Result<Tensor> LoadNpyBytes(const std::string& bytes) {
  std::ofstream(NpyPath(), std::ios::binary) << bytes;
  return LoadNpy(NpyPath());
}

Tensor Loaded(const std::string& bytes) {
  const Result<Tensor> tensor = LoadNpyBytes(bytes);
  EXPECT_EQ(tensor.status().message(), "");
  return tensor.ok() ? *tensor : Tensor::Zeros(kString, {0});
}

TEST(NpyTest, WritesWhatNumPyWrites) {
  ASSERT_TRUE(SaveNpy(Tensor::Of<int16_t>({1, -2}, {2}), NpyPath()).ok());
  std::ifstream file(NpyPath(), std::ios::binary);
  const std::string header = Dictionary("<i2", "(2,)");
  EXPECT_EQ(std::string(std::istreambuf_iterator<char>(file), {}),
            NpyFile(header + std::string(117 - header.size(), ' ') + "\n", "\x01\x00\xFE\xFF"s));
}

TEST(NpyTest, EveryDTypeAndShapeComesBack) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64, kInt8, kInt16, kInt32, kInt64,
                            kUInt8, kUInt16, kUInt32, kUInt64, kBool, kString}) {
    for (const Shape& shape : {Shape{}, {5}, {0, 3}, {2, 3, 4}}) {
      const Tensor tensor = kernel_testing::Random(dtype, shape, 0, 20);
      ASSERT_TRUE(SaveNpy(tensor, NpyPath()).ok());
      const Result<Tensor> loaded = LoadNpy(NpyPath());
      ASSERT_TRUE(loaded.ok()) << loaded.status();
      EXPECT_TRUE(Near(*loaded, tensor));
    }
  }
}

TEST(NpyTest, ReadsEveryVersionAndBothByteOrders) {
  const Tensor expected = Tensor::Of<uint16_t>({0x0102, 0x0304}, {2});
  for (const char version : {1, 2, 3}) {
    EXPECT_TRUE(Near(Loaded(NpyFile(Dictionary(">u2", "(2,)"), "\1\2\3\4", version)), expected));
    EXPECT_TRUE(Near(Loaded(NpyFile(Dictionary("<u2", "(2,)"), "\2\1\4\3", version)), expected));
  }
  const std::string unusual = R"({"shape":(2L,),"fortran_order":False,"descr":"=u2"})";
  EXPECT_TRUE(Near(Loaded(NpyFile(unusual, "\2\1\4\3")), expected));
}

TEST(NpyTest, ReadsFortranOrder) {
  EXPECT_TRUE(Near(Loaded(NpyFile(Dictionary("|u1", "(2, 2, 2)", true), "\1\2\3\4\5\6\7\10")),
                   Tensor::Of<uint8_t>({1, 5, 3, 7, 2, 6, 4, 8}, {2, 2, 2})));
  EXPECT_THAT(
      *Loaded(NpyFile(Dictionary("|S2", "(2, 2)", true), "a\0bbc\0\0d"s)).view<std::string>(),
      ElementsAre("a", "c", "bb", "\0d"s));
}

TEST(NpyTest, UnicodeBecomesUtf8) {
  EXPECT_THAT(*Loaded(NpyFile(Dictionary(">U2", "(2,)"), "\0\0\0\xE9\0\0\0\0\0\1\xF6\0\0\0\0z"s))
                   .view<std::string>(),
              ElementsAre("\xC3\xA9", "\xF0\x9F\x98\x80z"));
}

TEST(NpyTest, StringsKeepTheZerosAtTheirEnds) {
  ASSERT_TRUE(SaveNpy(Tensor::Of({"ab\0\0"s, ""s, "\0"s, "c"s}, {4}), NpyPath()).ok());
  EXPECT_THAT(*LoadNpy(NpyPath())->view<std::string>(), ElementsAre("ab\0\0"s, "", "\0"s, "c"));
}

// See archives/make_archives.py.
std::string Archive(const std::string& name) { return "tests/formats/archives/" + name + ".npz"; }

std::string BytesOfArchive(const std::string& name) {
  std::ifstream file(Archive(name), std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

TEST(NpyTest, ReadsArchivesHoweverTheyWereWritten) {
  const std::pair<std::string, Tensor> arrays[] = {
      {"past.0.key", Tensor::Of({0.F, 1.F, 2.F, 3.F, 4.F, 5.F}, {2, 3})},
      {"/scope/ids:0", Tensor::Of<int64_t>({7, 8}, {2})},
      {"empty", Tensor::Zeros(kFloat32, {0, 4})}};
  for (const char* kind : {"plain", "compressed", "streamed", "zip64", "by_hand"}) {
    SCOPED_TRACE(kind);
    const Result<std::vector<std::string>> names = ArraysInNpz(Archive(kind));
    ASSERT_TRUE(names.ok()) << names.status();
    EXPECT_THAT(*names, ElementsAre("past.0.key", "/scope/ids:0", "größe", "empty"));
    for (const auto& [name, expected] : arrays) {
      const Result<Tensor> array = LoadNpy(Archive(kind), name);
      ASSERT_TRUE(array.ok()) << array.status();
      EXPECT_TRUE(Near(*array, expected));
    }
    EXPECT_THAT(*LoadNpy(Archive(kind), "größe")->view<std::string>(), ElementsAre("a", "bé"));
  }
}

TEST(NpyTest, AnArchivesOnlyArrayNeedsNoName) {
  const Result<Tensor> array = LoadNpy(Archive("long"));
  ASSERT_TRUE(array.ok()) << array.status();
  ASSERT_EQ(array->shape(), Shape{100'000});
  const auto elements = *array->view<int32_t>();
  for (int i = 0; i < 100'000; ++i) ASSERT_EQ(elements[i], i / 1000) << i;
}

TEST(NpyTest, AnArchiveThatCannotBeReadSaysWhy) {
  EXPECT_THAT(LoadNpy(Archive("plain")).status().message(),
              HasSubstr("archive of the arrays 'past.0.key', '/scope/ids:0', "));
  EXPECT_THAT(LoadNpy(Archive("plain"), "c").status().message(), HasSubstr("none is called 'c'"));
  EXPECT_THAT(LoadNpy(Archive("bzip2"), "empty").status().message(),
              HasSubstr("compressed in a way that NumPy does not use"));
  EXPECT_THAT(LoadNpyBytes("PK\5\6" + std::string(18, '\0')).status().message(),
              HasSubstr("no .npy file in it"));
}

TEST(NpyTest, DamageToAnArchiveNeverGivesOtherValues) {
  const auto load = [](const std::string& bytes) {
    std::filesystem::remove(NpyPath());  // Truncating it would wait for the disk.
    std::ofstream(NpyPath(), std::ios::binary) << bytes;
    return LoadNpy(NpyPath(), "/scope/ids:0");
  };
  for (const char* kind : {"plain", "zip64"}) {
    const std::string whole = BytesOfArchive(kind);
    ASSERT_TRUE(load(whole).ok());
    for (size_t at = 0; at < whole.size(); ++at) {
      EXPECT_FALSE(load(whole.substr(0, at)).ok()) << kind << at;
      std::string changed = whole;
      changed[at] ^= 0x41;
      const Result<Tensor> array = load(changed);
      EXPECT_TRUE(!array.ok() || Near(*array, Tensor::Of<int64_t>({7, 8}, {2}))) << kind << at;
    }
  }
}

TEST(NpyTest, AnyByteButZeroIsTrue) {
  EXPECT_THAT(*Loaded(NpyFile(Dictionary("|b1", "(2,)"), "\0\7"s)).view<bool>(),
              ElementsAre(false, true));
}

TEST(NpyTest, ComplexNumbersHaveTheirPartsInEitherByteOrder) {
  const std::filesystem::path file = std::filesystem::path(testing::TempDir()) / "complex.npy";
  std::ofstream(file, std::ios::binary)
      << NpyFile(Dictionary(">c8", "()"), std::string("\x3F\x80\0\0\xC0\0\0\0", 8));
  ASSERT_THAT(SaveNpy(Must(LoadNpy(file)), file), IsOk());
  EXPECT_EQ(Must(LoadNpy(file)).ToString(), "complex64[] 1-2j");
}

TEST(NpyTest, ABadFileIsNamedWithItsFault) {
  const std::pair<std::string, std::string> cases[] = {
      {"P6 1 1 255", "not an .npy file"},
      {NpyFile(Dictionary("<f4", "()"), "1234", 4), "no version 4"},
      {NpyFile(Dictionary("<c16", "()"), "0123456789abcdef"), "no dtype for its elements, '<c16'"},
      {NpyFile(Dictionary("|O", "()"), ""), "no dtype"},
      {NpyFile("{'descr': [('x', '<f4')], 'fortran_order': False, 'shape': ()}", ""),
       "one plain type"},
      {NpyFile(Dictionary("<f4", "(-1,)"), ""), "one plain type"},
      {NpyFile(Dictionary("<f4", "(1000000000000,)"), ""), "truncated"},
      {NpyFile(Dictionary("<f4", "(9000000000000000000, 9)"), ""), "too large"},
      {NpyFile(Dictionary("<U1", "()"), "\xFF\xFF\xFF\xFF"), "not valid Unicode"},
  };
  for (const auto& [bytes, fault] : cases) {
    EXPECT_THAT(LoadNpyBytes(bytes).status().message(),
                AllOf(HasSubstr("tensor.npy: "), HasSubstr(fault)));
  }
  EXPECT_EQ(LoadNpy(NpyPath() + ".absent").status().code(), StatusCode::kNotFound);
  EXPECT_THAT(SaveNpy(Tensor::Scalar(1), NpyPath() + ".absent/x.npy").message(),
              HasSubstr("cannot write"));
}

TEST(NpyTest, EveryTruncationIsAnError) {
  const std::string whole = NpyFile(Dictionary("<i4", "(2,)"), "12345678");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_FALSE(LoadNpyBytes(whole.substr(0, size)).ok()) << size;
  }
}

}  // namespace
}  // namespace weir
