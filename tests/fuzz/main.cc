// The entry points that libFuzzer calls. Usage: fuzz --reader=NAME CORPUS [libFuzzer's flags]

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <memory>

#include "absl/log/globals.h"
#include "absl/strings/str_cat.h"
#include "weir/tests/fuzz/fuzzers.h"
#include "weir/tests/fuzz/mutator.h"

namespace {

namespace fs = std::filesystem;
using google::protobuf::Message;
using weir::fuzz::Fuzzer;
using weir::fuzz::Mutator;

const Fuzzer* fuzzer = nullptr;

fs::path Scratch() { return fs::temp_directory_path() / absl::StrCat("weir_fuzz_", getpid()); }

// Null unless the fuzzer's inputs are messages and this is one.
std::unique_ptr<Message> Parse(const uint8_t* data, size_t size) {
  if (fuzzer->message == nullptr) return nullptr;
  std::unique_ptr<Message> message(fuzzer->message->New());
  return message->ParseFromArray(data, static_cast<int>(size)) ? std::move(message) : nullptr;
}

// 0 if it does not fit.
size_t Serialize(const Message& message, uint8_t* data, size_t room) {
  return message.SerializeToArray(data, static_cast<int>(room)) ? message.GetCachedSize() : 0;
}

}  // namespace

// NOLINTBEGIN(readability-non-const-parameter): libFuzzer declares these.
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::span<char*> arguments(*argv, *argc);
  for (const Fuzzer& known : weir::fuzz::Fuzzers()) {
    if (std::ranges::count(arguments, absl::StrCat("--reader=", known.name)) != 0) fuzzer = &known;
  }
  if (fuzzer == nullptr) {
    std::cerr << "Give one of these, and then a folder for the corpus or a file to try:\n";
    for (const Fuzzer& known : weir::fuzz::Fuzzers()) {
      std::cerr << "  --reader=" << known.name << '\n';
    }
    std::exit(2);
  }
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);  // Protobuf logs each bad string.
  const auto corpus =
      std::ranges::find_if(arguments.subspan(1), [](const char* word) { return *word != '-'; });
  if (corpus != arguments.end() && !fs::exists(*corpus)) {
    fs::create_directories(*corpus);
    for (int i = 0; const std::string& seed : fuzzer->seeds()) {
      std::ofstream(fs::path(*corpus) / absl::StrCat("seed_", i++), std::ios::binary) << seed;
    }
  }
  std::atexit([] { fs::remove_all(Scratch()); });
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::ignore = fuzzer->run({reinterpret_cast<const char*>(data), size}, Scratch());
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  // One in eight goes to the bytes, for the sake of the code that finds weights in a file.
  const std::unique_ptr<Message> message = seed % 8 == 0 ? nullptr : Parse(data, size);
  if (message == nullptr) return LLVMFuzzerMutate(data, size, room);
  Mutator(seed, fuzzer->ops).Mutate(*message);
  return Serialize(*message, data, room);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                 size_t other_size, uint8_t* out, size_t room, unsigned seed) {
  const std::unique_ptr<Message> message = Parse(data, size), donor = Parse(other, other_size);
  if (message == nullptr || donor == nullptr) return 0;
  Mutator(seed, fuzzer->ops).Graft(*message, *donor);
  return Serialize(*message, out, room);
}

}  // extern "C"
// NOLINTEND(readability-non-const-parameter)
