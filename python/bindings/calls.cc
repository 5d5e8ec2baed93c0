#include "weir/python/bindings/calls.h"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <stop_token>

#include "absl/strings/str_cat.h"

namespace weir::python {
namespace {

// Python only notes a signal, and acts on it between its own instructions. Asking it from within a
// run would take the GIL, and would run handlers while the engine holds locks. So while the main
// thread is in the engine, a handler of ours stands in front of Python's.
class InterruptWatch {
 public:
  static void Prepare() {
    const nb::object main = nb::module_::import_("threading").attr("main_thread")();
    main_thread_ = nb::cast<pthread_t>(main.attr("ident"));
    pthread_atfork(nullptr, nullptr, [] { main_thread_ = pthread_self(); });
    // The module `signal` wraps these in ways that take longer than a small run.
    const nb::module_ signals = nb::module_::import_("_signal");
    current_handler_ = nb::object(signals.attr("getsignal")).release();
    default_handler_ = nb::object(signals.attr("default_int_handler")).release();
    source_ = new std::stop_source;
  }

  // A program's own handler may not mean to stop anything, so it is left to run afterwards.
  InterruptWatch() {
    if (pthread_self() != main_thread_ || !current_handler_(SIGINT).is(default_handler_)) return;
    // The old one is not freed, as a handler on another thread may not have left it yet.
    if (source_.load()->stop_requested()) source_ = new std::stop_source;
    token_ = source_.load()->get_token();
    if (depth_++ != 0) return;
    struct sigaction ours = {};
    ours.sa_sigaction = OnInterrupt;
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGINT, &ours, &theirs_);
  }

  ~InterruptWatch() {
    if (token_.stop_possible() && --depth_ == 0) sigaction(SIGINT, &theirs_, nullptr);
  }

  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;

  const std::stop_token& token() const { return token_; }

 private:
  // With no callback on it, a stop_source does no more than set an atomic flag.
  static void OnInterrupt(int number, siginfo_t* info, void* context) {
    if (theirs_.sa_handler == SIG_IGN) return;
    if (theirs_.sa_handler == SIG_DFL) {
      PyErr_SetInterrupt();
    } else if ((theirs_.sa_flags & SA_SIGINFO) != 0) {
      theirs_.sa_sigaction(number, info, context);
    } else {
      theirs_.sa_handler(number);
    }
    source_.load()->request_stop();
  }

  static inline pthread_t main_thread_;
  static inline nb::handle current_handler_, default_handler_;
  static inline std::atomic<std::stop_source*> source_;
  static inline struct sigaction theirs_;
  static inline int depth_;  // A callback may call the engine again.
  std::stop_token token_;
};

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
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

void Raise(const Status& error) {
  const nb::object type =
      nb::module_::import_("weir.errors").attr("_BY_CODE")[nb::int_(int(error.code()))];
  PyErr_SetObject(type.ptr(), Legible(error.message()).ptr());
  throw nb::python_error();
}

void PrepareForInterrupts() { InterruptWatch::Prepare(); }

void Release(absl::FunctionRef<void()> work, std::optional<double> timeout) {
  {
    const InterruptWatch watch;
    std::optional<CancelScope> scope;
    if (timeout) {
      scope.emplace(std::chrono::duration<double>(*timeout), watch.token());
    } else if (watch.token().stop_possible()) {
      scope.emplace(watch.token());
    }
    const absl::Cleanup take_back = [thread = PyEval_SaveThread()] { TakeBackGil(thread); };
    work();
  }
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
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
