// What products and attentions are predicted to take on the 910B2, each against its yardstick.
#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/cost/machine.h"
#include "tests/benchmarks/sections.h"
#include "tests/benchmarks/workloads.h"
#include "tests/core/schedule/plans.h"
#include "tests/support/data.h"

namespace tilesmith::bench {
namespace {

double PredictedCycles(const v1::TileRequest& request) {
  return static_cast<double>(test::Must(test::SharedEngine().Tile(request)).plan().cost().cycles());
}

void MeasureBareProducts(Summary& summary) {
  struct Loss {
    double ratio;
    std::string product;
  };
  std::vector<Loss> losses;
  std::vector<v1::TileRequest> requests = RandomProducts(1000);
  std::ranges::move(RandomLayers(2000), std::back_inserter(requests));
  for (v1::TileRequest& request : requests) {
    request.mutable_platform()->set_soc("Ascend910B2");
    request.mutable_kernel()->mutable_matmul()->set_bias(false);
    const v1::Matmul& matmul = request.kernel().matmul();
    const auto text = [](const v1::Tensor& matrix, bool transposed) {
      return absl::StrCat(" [", matrix.shape(0), ", ", matrix.shape(1), transposed ? "]^T" : "]");
    };
    losses.push_back({PredictedCycles(test::AsGraph(request)) / PredictedCycles(request),
                      absl::StrCat(matmul.a().dtype(), text(matmul.a(), matmul.transpose_a()),
                                   text(matmul.b(), matmul.transpose_b()))});
  }
  std::ranges::sort(losses, std::ranges::greater(), &Loss::ratio);
  constexpr double kBar = 1.05;
  std::vector<Row> rows = {{"Product", "Graph / kernel.matmul"}};
  std::vector<double> ratios;
  for (const auto& [ratio, product] : losses) {
    if (ratio > kBar || ratios.empty()) rows.push_back({product, Times(ratio)});
    ratios.push_back(ratio);
  }
  PrintTable(absl::StrCat("The slowest of ", losses.size(), " random bare products"), rows);
  summary.NoBar("Bare product / kernel.matmul, geometric mean", GeometricMean(ratios));
  summary.AtMost("Bare product / kernel.matmul, worst", ratios.front(), kBar);
}

struct Epilogue {
  const char* name;
  const char* dtype;
  const char* nodes;  // Of a and b, and of the row c, the column r and the matrix x.
  bool is_light = true;
};

// GELU by the error function takes the vector cores as long as a K of about 700 takes the cube.
constexpr auto kEpilogues = std::to_array<Epilogue>(
    {{"bias", "float16", "p = MatMul a b; h = Cast c | to: 'float16'; y = Add p h"},
     {"residual", "float16", "p = MatMul a b; y = Add p x"},
     {"SiLU", "float16", "p = MatMul a b; s = Sigmoid p; y = Mul p s"},
     {"W8A8", "int8",
      "p = MatMul a b | to: 'float32'; s = Mul p c; z = Mul s r; y = Cast z | to: 'float16'"},
     {"bias, tanh GELU", "float16",
      "p = MatMul a b | to: 'float32'; s = Add p c; z = Gelu s | approximate: true;"
      "y = Cast z | to: 'float16'"},
     {"bias, GELU", "float16",
      "p = MatMul a b | to: 'float32'; s = Add p c; z = Gelu s; y = Cast z | to: 'float16'",
      /*is_light=*/false}});

void MeasureEpilogues(Summary& summary) {
  std::vector<Row> rows = {{"M x K x N"}};
  for (const Epilogue& epilogue : kEpilogues) rows[0].emplace_back(epilogue.name);
  std::vector<double> light;
  std::vector<double> heavy;
  for (const auto& [m, k, n] : std::vector<std::array<int, 3>>{{12288, 768, 3072},
                                                               {12288, 3072, 768},
                                                               {16384, 1024, 4096},
                                                               {3000, 2048, 5632},
                                                               {512, 4096, 12288},
                                                               {4096, 4096, 4096},
                                                               {4096, 14336, 4096}}) {
    rows.push_back({absl::StrCat(m, " x ", k, " x ", n)});
    for (const Epilogue& epilogue : kEpilogues) {
      const std::string inputs =
          absl::StrCat("a ", epilogue.dtype, " ", m, " ", k, "; b ", epilogue.dtype, " ", k, " ", n,
                       "; c float32 ", n, "; r float32 ", m, " 1; x float16 ", m, " ", n, ";");
      const double ratio = PredictedCycles(test::GraphRequest(inputs + epilogue.nodes + "; -> y")) /
                           PredictedCycles(test::GraphRequest(inputs + "y = MatMul a b; -> y"));
      (epilogue.is_light ? light : heavy).push_back(ratio);
      rows.back().push_back(Times(ratio));
    }
  }
  PrintTable("Products with an epilogue, over the bare product", rows);
  summary.AtMost("Product with a light epilogue / bare product, worst", std::ranges::max(light),
                 1.1);
  summary.NoBar("Product with a bias and the exact GELU / bare product, worst",
                std::ranges::max(heavy));
}

void MeasureCubeRequests(Summary& summary) {
  const auto requests = test::RequestsIn("cube");
  const v1::Cost cost =
      test::Must(test::SharedEngine().Tile(requests.at("lora_gradient"))).plan().cost();
  summary.AtMost(
      "lora_gradient / roofline",
      static_cast<double>(cost.cycles()) / static_cast<double>(cost.lower_bound_cycles()), 3);
  // k and v, of bfloat16 in 8 heads of 128.
  constexpr double kBytesPerToken = 2 * 2 * 8 * 128;
  for (const auto& [name, tokens] :
       {std::pair("attention_long_decode", 32768), {"attention_paged_decode", 32 * 16 * 128}}) {
    const v1::TileRequest& request = requests.at(name);
    const Machine machine =
        MachineOf(test::Must(test::SharedEngine().catalogue().Resolve(request.platform())));
    const double once = tokens * kBytesPerToken / static_cast<double>(machine.gm_bytes_per_cycle);
    summary.AtMost(absl::StrCat(name, " / reading its cache once"), PredictedCycles(request) / once,
                   2);
  }
}

}  // namespace

void MeasureCubePlans(Summary& summary) {
  MeasureBareProducts(summary);
  MeasureEpilogues(summary);
  MeasureCubeRequests(summary);
}

}  // namespace tilesmith::bench
