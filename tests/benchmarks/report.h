#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace tilesmith::bench {

using Row = std::vector<std::string>;

// Prints a Markdown table under a heading. The first row is its header.
void PrintTable(const std::string& heading, const std::vector<Row>& rows);

// The headline figures, each beside its bar.
class Summary {
 public:
  void AtMost(const std::string& what, double ratio, double bar);
  void AtLeast(const std::string& what, double ratio, double bar);
  void NoBar(const std::string& what, double ratio);

  void Print() const;
  bool all_met() const { return all_met_; }

 private:
  void Add(const std::string& what, double ratio, const std::string& bar, bool met);

  std::vector<Row> rows_ = {{"Figure", "Ratio", "Bar", "Met"}};
  bool all_met_ = true;
};

// Such as "1.25x".
std::string Times(double ratio);
std::string Fixed(double value, int decimals = 0);

double Median(std::vector<double> values);
double GeometricMean(const std::vector<double>& values);

template <typename Work>
double Microseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

}  // namespace tilesmith::bench
