#include "weir/c/status.h"

#include <exception>
#include <map>
#include <new>
#include <string>
#include <system_error>

#include "absl/status/status.h"

struct TF_Status {
  TF_Code code = TF_OK;
  std::string message;
  std::map<std::string, std::string> payloads;
};

namespace weir::c_api {
namespace {

// With no memory for the message, the code stands alone.
void Set(TF_Status* status, TF_Code code, std::string_view message) noexcept {
  if (status == nullptr || (code == TF_OK && status->code == TF_OK)) return;
  status->code = code;
  try {
    status->message = code == TF_OK ? "" : message;
  } catch (...) {
    status->message.clear();
  }
  status->payloads.clear();
}

}  // namespace

void Report(const Status& status, TF_Status* to) noexcept {
  Set(to, static_cast<TF_Code>(status.code()), status.message());
}

void ReportException(TF_Status* to) noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    Set(to, TF_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception& exception) {
    Set(to, TF_INTERNAL, exception.what());
  } catch (...) {
    Set(to, TF_INTERNAL, "an unknown exception was thrown");
  }
}

extern "C" {

TF_Status* TF_NewStatus() { return New<TF_Status>(); }

void TF_DeleteStatus(TF_Status* status) { delete status; }

TF_Code TF_GetCode(const TF_Status* status) { return status->code; }

const char* TF_Message(const TF_Status* status) { return status->message.c_str(); }

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  Set(status, code, absl::NullSafeStringView(message));
}

void TF_SetStatusFromIOError(TF_Status* status, int error_number, const char* context) {
  Guard(status, [&] {
    if (error_number == 0) return Status();
    return Error(static_cast<StatusCode>(absl::ErrnoToStatusCode(error_number)),
                 absl::NullSafeStringView(context), "; ",
                 std::generic_category().message(error_number));
  });
}

void TF_SetPayload(TF_Status* status, const char* key, const char* value) {
  Guard(nullptr, [&] {
    if (status->code != TF_OK) status->payloads[key] = value;
    return Status();
  });
}

void TF_ForEachPayload(const TF_Status* status, TF_PayloadVisitor visitor, void* capture) {
  for (const auto& [key, value] : status->payloads) visitor(key.c_str(), value.c_str(), capture);
}

}  // extern "C"
}  // namespace weir::c_api
