#include "weir/python/bindings/calls.h"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "weir/core/cancel_poll.h"

namespace weir::python {
namespace {

// Python only notes a signal, and tells that only to its main thread, with the GIL.
constexpr std::chrono::milliseconds kInterruptPeriod(100);
pthread_t main_thread;

// The module `signal` is Python code, and running any would call the program's handlers.
nb::handle current_handler, default_handler;

// A handler of the program's own waits for the call to end. It may well use the session, as to save
// a checkpoint, and may not mean to stop anything.
bool TakeInterrupt() {
  const nb::gil_scoped_acquire acquired;
  return current_handler(SIGINT).is(default_handler) && PyOS_InterruptOccurred() != 0;
}

// As the interpreter ends, it makes a daemon thread that asks for the GIL exit. That would unwind
// frames which hold Python objects, so the thread sleeps instead, as it does from Python 3.14 on.
void TakeBackGil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

}  // namespace

nb::str Legible(std::string_view text) {
  return nb::str(BytesOf(text).attr("decode")("utf-8", "backslashreplace"));
}

void Raise(const Status& error) {
  const nb::object type =
      nb::module_::import_("weir.errors").attr("_BY_CODE")[nb::int_(int(error.code()))];
  PyErr_SetObject(type.ptr(), Legible(error.message()).ptr());
  throw nb::python_error();
}

void PrepareForInterrupts() {
  main_thread =
      nb::cast<pthread_t>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  pthread_atfork(nullptr, nullptr, [] { main_thread = pthread_self(); });
  const nb::module_ signals = nb::module_::import_("_signal");
  current_handler = nb::object(signals.attr("getsignal")).release();
  default_handler = nb::object(signals.attr("default_int_handler")).release();
}

void Release(absl::FunctionRef<void()> work, std::optional<double> timeout) {
  std::optional<CancelPoll> interrupts;
  {
    if (pthread_self() == main_thread) interrupts.emplace(TakeInterrupt, kInterruptPeriod);
    std::optional<CancelScope> deadline;
    if (timeout) deadline.emplace(std::chrono::duration<double>(*timeout));
    const absl::Cleanup take_back = [thread = PyEval_SaveThread()] { TakeBackGil(thread); };
    work();
  }
  if (!interrupts || !interrupts->stopped()) return;
  PyErr_SetNone(PyExc_KeyboardInterrupt);
  throw nb::python_error();
}

std::string CallersLine() {
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (; frame.is_valid() && !frame.is_none(); frame = frame.attr("f_back")) {
    if (frame.attr("f_globals").attr("get")("__package__").equal(nb::str("weir"))) continue;
    const nb::object encoded =
        frame.attr("f_code").attr("co_filename").attr("encode")("utf-8", "replace");
    const std::string_view path = nb::cast<nb::bytes>(encoded).c_str();
    return absl::StrCat(path.substr(path.rfind('/') + 1), ":", TextOf(frame.attr("f_lineno")));
  }
  return "";
}

}  // namespace weir::python
