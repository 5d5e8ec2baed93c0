#include "weir/tests/fuzz/mutator.h"

#include <cstring>
#include <limits>
#include <optional>

namespace weir::fuzz {
namespace {

using google::protobuf::Message;
using Field = google::protobuf::FieldDescriptor;
using Int32 = std::numeric_limits<int32_t>;
using Int64 = std::numeric_limits<int64_t>;
using Float = std::numeric_limits<float>;

constexpr int64_t kSmall[] = {-3, -2, -1, 0, 0, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 16, 17, 33, 64};
constexpr int64_t kLarge[] = {255,          1000,         1 << 16,         1 << 30,
                              Int32::max(), Int32::min(), 1LL << 31,       1LL << 32,
                              1LL << 40,    1LL << 62,    -(1LL << 62),    Int64::max(),
                              Int64::min(), -1000,        Int64::max() - 1};
constexpr double kReals[] = {
    0, -1, 0.5, 2, 1e-30, 1e10, 1e30, -1e30, Float::infinity(), Float::quiet_NaN()};

}  // namespace

// A field that is set. A long list is one site like any other, so weights draw few mutations.
struct Mutator::Site {
  const google::protobuf::Reflection& fields() const { return *message->GetReflection(); }
  bool repeated() const { return field->is_repeated(); }
  int size() const { return repeated() ? fields().FieldSize(*message, field) : 1; }
  bool Holds(Field::CppType type) const { return field->cpp_type() == type; }

#define WEIR_GET(Type)                                         \
  (repeated() ? fields().GetRepeated##Type(*message, field, i) \
              : fields().Get##Type(*message, field))
  // Where `i` is size(), the value is added.
#define WEIR_SET(Type, value)                                \
  (!repeated()   ? fields().Set##Type(message, field, value) \
   : i == size() ? fields().Add##Type(message, field, value) \
                 : fields().SetRepeated##Type(message, field, i, value))

  std::optional<int64_t> Integer(int i) const {
    if (Holds(Field::CPPTYPE_INT32)) return WEIR_GET(Int32);
    if (Holds(Field::CPPTYPE_INT64)) return WEIR_GET(Int64);
    if (Holds(Field::CPPTYPE_UINT32)) return WEIR_GET(UInt32);
    if (Holds(Field::CPPTYPE_UINT64)) return WEIR_GET(UInt64);
    if (Holds(Field::CPPTYPE_BOOL)) return WEIR_GET(Bool);
    if (Holds(Field::CPPTYPE_ENUM)) return WEIR_GET(EnumValue);
    return std::nullopt;
  }
  std::string Text(int i) const { return WEIR_GET(String); }

  void SetInteger(int i, int64_t value) const {
    if (Holds(Field::CPPTYPE_INT32)) WEIR_SET(Int32, static_cast<int32_t>(value));
    if (Holds(Field::CPPTYPE_INT64)) WEIR_SET(Int64, value);
    if (Holds(Field::CPPTYPE_UINT32)) WEIR_SET(UInt32, static_cast<uint32_t>(value));
    if (Holds(Field::CPPTYPE_UINT64)) WEIR_SET(UInt64, value);
    if (Holds(Field::CPPTYPE_BOOL)) WEIR_SET(Bool, value % 2 != 0);
    if (Holds(Field::CPPTYPE_ENUM)) WEIR_SET(EnumValue, static_cast<int>(value));
  }
  void SetReal(int i, double value) const {
    if (Holds(Field::CPPTYPE_FLOAT)) WEIR_SET(Float, static_cast<float>(value));
    if (Holds(Field::CPPTYPE_DOUBLE)) WEIR_SET(Double, value);
  }
  void SetText(int i, const std::string& value) const { WEIR_SET(String, value); }
#undef WEIR_GET
#undef WEIR_SET

  Message& Inner(int i) const {
    return !repeated()   ? *fields().MutableMessage(message, field)
           : i == size() ? *fields().AddMessage(message, field)
                         : *fields().MutableRepeatedMessage(message, field, i);
  }

  Message* message;
  const Field* field;
};

void Mutator::Collect(Message& message, Sites& sites) {
  std::vector<const Field*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const Field* field : fields) {
    const Site site = sites.emplace_back(&message, field);
    if (!site.Holds(Field::CPPTYPE_MESSAGE)) continue;
    for (int i = 0; i < site.size(); ++i) Collect(site.Inner(i), sites);
  }
}

void Mutator::Mutate(Message& message) {
  Sites sites;
  Collect(message, sites);
  if (sites.empty()) return AddField(message, sites);
  // Most fields are names, and a broken name only takes its node out of the run.
  Site site = Any(sites);
  for (int tries = 0; tries < 3; ++tries) {
    if (site.Holds(Field::CPPTYPE_STRING) || site.Holds(Field::CPPTYPE_MESSAGE)) site = Any(sites);
  }
  if (OneIn(12)) return AddField(*site.message, sites);
  if (site.Holds(Field::CPPTYPE_MESSAGE) || OneIn(8)) return Rearrange(site);
  OneIn(3) && site.Integer(0) ? ChangeAllAlike(site, sites) : Change(site, sites);
}

void Mutator::Graft(Message& message, Message& donor) {
  Sites ours, theirs;
  Collect(message, ours);
  Collect(donor, theirs);
  std::erase_if(theirs, [](const Site& site) { return !site.Holds(Field::CPPTYPE_MESSAGE); });
  if (theirs.empty()) return;
  const Site from = Any(theirs);
  std::erase_if(ours, [&](const Site& site) { return site.field != from.field; });
  if (ours.empty()) return;
  const Site to = Any(ours);
  to.Inner(Below(to.size() + 1)).CopyFrom(from.Inner(Below(from.size())));
}

void Mutator::Rearrange(const Site& site) {
  if (!site.repeated() || OneIn(8)) return site.fields().ClearField(site.message, site.field);
  const int i = Below(site.size());
  if (site.Holds(Field::CPPTYPE_MESSAGE) && OneIn(2)) {
    const Message& original = site.Inner(i);
    return site.Inner(site.size()).CopyFrom(original);
  }
  site.fields().SwapElements(site.message, site.field, i, site.size() - 1);
  if (OneIn(2)) site.fields().RemoveLast(site.message, site.field);
}

void Mutator::AddField(Message& message, const Sites& sites) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  if (type.field_count() == 0) return;
  const Site site{&message, type.field(Below(type.field_count()))};
  if (!site.Holds(Field::CPPTYPE_MESSAGE)) return Change(site, sites);
  // Setting one field of a oneof frees the others, and with them some of the sites.
  AddField(site.Inner(site.size()), site.field->containing_oneof() ? Sites() : sites);
}

void Mutator::Change(const Site& site, const Sites& sites) {
  const bool adds = site.size() == 0 || (site.repeated() && OneIn(6));
  const int i = adds ? site.size() : Below(site.size());
  if (site.Holds(Field::CPPTYPE_STRING)) {
    return site.SetText(i, TextFor(site, adds ? "" : site.Text(i), sites));
  }
  site.SetInteger(i, IntegerFor(site, adds ? 0 : site.Integer(i).value_or(0)));
  site.SetReal(i, Any(kReals));
}

// A size or a dtype that changes everywhere at once leaves a model that is nearly valid.
void Mutator::ChangeAllAlike(const Site& site, const Sites& sites) {
  const int64_t old = site.Integer(Below(site.size())).value_or(0), value = IntegerFor(site, old);
  for (const Site& other : sites) {
    const bool same_enum =
        site.field->enum_type() && other.field->enum_type() == site.field->enum_type();
    if (!same_enum && other.field->name() != site.field->name()) continue;
    for (int i = 0; i < other.size(); ++i) {
      if (other.Integer(i) == old) other.SetInteger(i, value);
    }
  }
}

int64_t Mutator::IntegerFor(const Site& site, int64_t old) {
  if (const auto* type = site.field->enum_type()) {
    constexpr int kCommonValues = 24;  // The dtypes that matter come first.
    return type->value(Below(std::min(type->value_count(), kCommonValues)))->number();
  }
  if (OneIn(4)) return static_cast<int64_t>(static_cast<uint64_t>(old) + (OneIn(2) ? 1 : -1));
  return OneIn(2) ? Any(kSmall) : Any(kLarge);
}

std::string Mutator::TextFor(const Site& site, std::string old, const Sites& sites) {
  const std::string_view name = site.field->name();
  if ((name == "op" || name == "op_type") && !ops_.empty()) return std::string(Any(ops_));
  if (site.field->type() == Field::TYPE_BYTES && old.size() >= 4 && !OneIn(4)) {
    const size_t width = old.size() % 8 == 0 && OneIn(2) ? 8 : 4;  // An element of a tensor.
    const int64_t value = OneIn(2) ? Any(kSmall) : Any(kLarge);
    std::memcpy(&old[Below(old.size() / width) * width], &value, width);
    return old;
  }
  if (OneIn(8)) return Any(std::array{"^" + old, old + ":1", old + ":99", std::string()});
  std::vector<Site> texts;
  for (const Site& other : sites) {
    if (other.field->type() == site.field->type()) texts.push_back(other);
  }
  if (texts.empty()) return old;
  const Site other = Any(texts);
  return other.Text(Below(other.size()));
}

}  // namespace weir::fuzz
