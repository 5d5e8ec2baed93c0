#ifndef WEIR_GRAPH_FOREIGN_CALLER_H_
#define WEIR_GRAPH_FOREIGN_CALLER_H_

#include <string>

namespace weir {

// While it lives, the builders on this thread are called from another language. New nodes name that
// program's line. It raises each error at once, so a graph keeps none, and can still be saved.
class ForeignCaller {
 public:
  // `origin` is such as "train.py:41".
  explicit ForeignCaller(std::string origin);
  ~ForeignCaller();
  ForeignCaller(const ForeignCaller&) = delete;
  ForeignCaller& operator=(const ForeignCaller&) = delete;

  // Null if there is none.
  static const ForeignCaller* Innermost();

  const std::string& origin() const { return origin_; }

 private:
  const std::string origin_;
  const ForeignCaller* const outer_;
};

}  // namespace weir

#endif  // WEIR_GRAPH_FOREIGN_CALLER_H_
