#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace tilesmith::cli {

// `text` with its control characters escaped, so that a name cannot drive the terminal.
std::string Printable(absl::string_view text);

// Such as "[#####...............]  25.0%". `capacity` is 0 or more.
std::string FillBar(int64_t used, int64_t capacity);

// Text in aligned columns. Cells are made printable, and columns of numbers align right.
class Table {
 public:
  // An empty header is left out.
  explicit Table(std::vector<std::string> header = {});

  // A row may be shorter than the others.
  void Add(std::vector<std::string> row);

  std::string ToString() const;

 private:
  bool has_header_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace tilesmith::cli
