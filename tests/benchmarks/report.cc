#include "tests/benchmarks/report.h"

#include <algorithm>
#include <cmath>
#include <iostream>

#include "absl/strings/str_format.h"

namespace tilesmith::bench {

void PrintTable(const std::string& heading, const std::vector<Row>& rows) {
  std::vector<int> widths(rows.front().size(), 3);
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max<int>(widths[i], row[i].size());
  }
  std::cout << "### " << heading << "\n\n";
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      std::cout << absl::StrFormat("| %*s ", i == 0 ? -widths[i] : widths[i], row[i]);
    std::cout << "|\n";
    if (&row != &rows.front()) continue;
    for (size_t i = 0; i < row.size(); ++i)
      std::cout << "|" << std::string(widths[i] + 1, '-') << (i == 0 ? '-' : ':');
    std::cout << "|\n";
  }
  std::cout << "\n" << std::flush;
}

void Summary::AtMost(const std::string& what, double ratio, double bar) {
  Add(what, ratio, absl::StrFormat("at most %gx", bar), ratio <= bar);
}

void Summary::AtLeast(const std::string& what, double ratio, double bar) {
  Add(what, ratio, absl::StrFormat("at least %gx", bar), ratio >= bar);
}

void Summary::NoBar(const std::string& what, double ratio) {
  rows_.push_back({what, Times(ratio), "", ""});
}

void Summary::Add(const std::string& what, double ratio, const std::string& bar, bool met) {
  rows_.push_back({what, Times(ratio), bar, met ? "yes" : "**no**"});
  all_met_ = all_met_ && met;
}

void Summary::Print() const { PrintTable("Summary", rows_); }

std::string Times(double ratio) { return Fixed(ratio, ratio < 10 ? 2 : 1) + "x"; }

std::string Fixed(double value, int decimals) { return absl::StrFormat("%.*f", decimals, value); }

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double GeometricMean(const std::vector<double>& values) {
  double logs = 0;
  for (const double value : values) logs += std::log(value);
  return std::exp(logs / static_cast<double>(values.size()));
}

}  // namespace tilesmith::bench
