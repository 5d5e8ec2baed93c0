// The elements of string tensors. Programs compile the TF_TString_ functions in, so the layout and
// the use of malloc are part of the ABI. The TF_String functions do the same from the library.

#ifndef TENSORFLOW_C_TF_TSTRING_H_
#define TENSORFLOW_C_TF_TSTRING_H_

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,   // The bytes are inside it.
  TF_TSTR_LARGE = 1,   // It owns a block from malloc.
  TF_TSTR_OFFSET = 2,  // They lie some way after it, and are not its own.
  TF_TSTR_VIEW = 3,    // They lie anywhere, and are not its own.
  TF_TSTR_TYPE_MASK = 3,
} TF_TString_Type;

enum { TF_TString_SmallCapacity = 22 };

// Each `size` is four times the length, plus the type. The machine is little-endian, so the first
// byte tells the type. A string that owns its bytes ends them with a zero.
typedef struct TF_TString {
  union {
    struct {
      uint8_t size;
      char str[TF_TString_SmallCapacity + 1];
    } smll;
    struct {
      size_t size;
      size_t cap;
      char* ptr;
    } large;
    struct {
      uint32_t size;
      uint32_t offset;
      uint32_t count;
    } offset;
    struct {
      size_t size;
      const char* ptr;
    } view;
  } u;
} TF_TString;

// Makes raw memory an empty string. All the other functions need that done first.
static inline void TF_TString_Init(TF_TString* string) { memset(string, 0, sizeof(*string)); }

static inline TF_TString_Type TF_TString_GetType(const TF_TString* string) {
  return (TF_TString_Type)(string->u.smll.size & TF_TSTR_TYPE_MASK);
}

static inline size_t TF_TString_GetSize(const TF_TString* string) {
  const TF_TString_Type type = TF_TString_GetType(string);
  if (type == TF_TSTR_SMALL) return string->u.smll.size / 4;
  return type == TF_TSTR_OFFSET ? string->u.offset.size / 4 : string->u.large.size / 4;
}

static inline size_t TF_TString_GetCapacity(const TF_TString* string) {
  const TF_TString_Type type = TF_TString_GetType(string);
  if (type == TF_TSTR_SMALL) return TF_TString_SmallCapacity;
  return type == TF_TSTR_LARGE ? string->u.large.cap : 0;
}

static inline const char* TF_TString_GetDataPointer(const TF_TString* string) {
  const TF_TString_Type type = TF_TString_GetType(string);
  if (type == TF_TSTR_SMALL) return string->u.smll.str;
  if (type == TF_TSTR_OFFSET) return (const char*)string + string->u.offset.offset;
  return type == TF_TSTR_LARGE ? string->u.large.ptr : string->u.view.ptr;
}

// Frees what the string owns, and leaves it empty.
static inline void TF_TString_Dealloc(TF_TString* string) {
  if (TF_TString_GetType(string) == TF_TSTR_LARGE) free(string->u.large.ptr);
  TF_TString_Init(string);
}

// Gives the string a block of its own for `capacity` bytes, with the first `kept` of its present
// ones. If memory has run out, this and all that call it leave the string as it was.
static inline void TF_TString_MoveToHeap_(TF_TString* string, size_t kept, size_t capacity) {
  char* block = (char*)malloc(capacity < SIZE_MAX / 4 ? capacity + 1 : SIZE_MAX / 4);
  if (!block) return;
  if (kept != 0) memcpy(block, TF_TString_GetDataPointer(string), kept);
  block[kept] = '\0';
  TF_TString_Dealloc(string);
  string->u.large.size = kept * 4 + TF_TSTR_LARGE;
  string->u.large.cap = capacity;
  string->u.large.ptr = block;
}

// Keeps as many of the bytes as fit, and returns them all to be written, or null with no memory.
static inline char* TF_TString_ResizeUninitialized(TF_TString* string, size_t size) {
  const size_t old_size = TF_TString_GetSize(string);
  const size_t kept = old_size < size ? old_size : size;
  if (size <= TF_TString_SmallCapacity) {
    TF_TString inside;
    TF_TString_Init(&inside);
    if (kept != 0) memcpy(inside.u.smll.str, TF_TString_GetDataPointer(string), kept);
    inside.u.smll.size = (uint8_t)(size * 4 + TF_TSTR_SMALL);
    TF_TString_Dealloc(string);
    *string = inside;
    return string->u.smll.str;
  }
  if (size > TF_TString_GetCapacity(string)) TF_TString_MoveToHeap_(string, kept, size | 15);
  if (size > TF_TString_GetCapacity(string)) return NULL;  // NOLINT(modernize-use-nullptr)
  string->u.large.size = size * 4 + TF_TSTR_LARGE;
  string->u.large.ptr[size] = '\0';
  return string->u.large.ptr;
}

static inline char* TF_TString_Resize(TF_TString* string, size_t size, char filler) {
  const size_t old_size = TF_TString_GetSize(string);
  char* bytes = TF_TString_ResizeUninitialized(string, size);
  if (bytes && size > old_size) memset(bytes + old_size, filler, size - old_size);
  return bytes;
}

// Bytes that are not its own are copied first.
static inline char* TF_TString_GetMutableDataPointer(TF_TString* string) {
  if (TF_TString_GetType(string) == TF_TSTR_LARGE) return string->u.large.ptr;
  return TF_TString_ResizeUninitialized(string, TF_TString_GetSize(string));
}

static inline void TF_TString_Reserve(TF_TString* string, size_t capacity) {
  const size_t size = TF_TString_GetSize(string);
  if (capacity <= TF_TString_SmallCapacity || capacity <= TF_TString_GetCapacity(string)) return;
  TF_TString_MoveToHeap_(string, size, (size < capacity ? capacity : size) | 15);
}

// If it must grow, it at least doubles.
static inline void TF_TString_ReserveAmortized(TF_TString* string, size_t capacity) {
  const size_t doubled = 2 * TF_TString_GetCapacity(string);
  if (capacity > doubled / 2) TF_TString_Reserve(string, capacity < doubled ? doubled : capacity);
}

// `bytes` must not lie in `string`.
static inline void TF_TString_AppendN(TF_TString* string, const char* bytes, size_t size) {
  const size_t old_size = TF_TString_GetSize(string);
  char* own;
  if (size == 0) return;
  TF_TString_ReserveAmortized(string, old_size + size);
  own = TF_TString_ResizeUninitialized(string, old_size + size);
  if (own) memcpy(own + old_size, bytes, size);
}

static inline void TF_TString_Append(TF_TString* string, const TF_TString* other) {
  TF_TString_AppendN(string, TF_TString_GetDataPointer(other), TF_TString_GetSize(other));
}

static inline void TF_TString_Copy(TF_TString* string, const char* bytes, size_t size) {
  char* own = TF_TString_ResizeUninitialized(string, size);
  if (own && size != 0) memcpy(own, bytes, size);
}

// Refers to `bytes`, which must outlive it.
static inline void TF_TString_AssignView(TF_TString* string, const char* bytes, size_t size) {
  TF_TString_Dealloc(string);
  string->u.view.size = size * 4 + TF_TSTR_VIEW;
  string->u.view.ptr = bytes;
}

// Copies the bytes if they are `other`'s own, and otherwise refers to them too.
static inline void TF_TString_Assign(TF_TString* string, const TF_TString* other) {
  if (string == other) return;
  if (TF_TString_GetType(other) <= TF_TSTR_LARGE) {
    TF_TString_Copy(string, TF_TString_GetDataPointer(other), TF_TString_GetSize(other));
  } else {
    TF_TString_AssignView(string, TF_TString_GetDataPointer(other), TF_TString_GetSize(other));
  }
}

// As TF_TString_Assign, but it takes over a block and leaves `other` without it.
static inline void TF_TString_Move(TF_TString* string, TF_TString* other) {
  if (string == other || TF_TString_GetType(other) != TF_TSTR_LARGE) {
    TF_TString_Assign(string, other);
  } else {
    TF_TString_Dealloc(string);
    *string = *other;
    TF_TString_Init(other);
  }
}

TF_CAPI_EXPORT void TF_StringInit(TF_TString* string);
TF_CAPI_EXPORT void TF_StringCopy(TF_TString* string, const char* bytes, size_t size);
TF_CAPI_EXPORT void TF_StringAssignView(TF_TString* string, const char* bytes, size_t size);
TF_CAPI_EXPORT const char* TF_StringGetDataPointer(const TF_TString* string);
TF_CAPI_EXPORT TF_TString_Type TF_StringGetType(const TF_TString* string);
TF_CAPI_EXPORT size_t TF_StringGetSize(const TF_TString* string);
TF_CAPI_EXPORT size_t TF_StringGetCapacity(const TF_TString* string);
TF_CAPI_EXPORT void TF_StringDealloc(TF_TString* string);

#ifdef __cplusplus
}
#endif

#endif  // TENSORFLOW_C_TF_TSTRING_H_
