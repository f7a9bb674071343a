// Each prints its tables, adds its figures to the summary, and throws if a call fails.
#pragma once

#include "tests/benchmarks/report.h"

namespace tilesmith::bench {

// Against real daemons on loopback.
void MeasureRoundTrips(Summary& summary);
void MeasureSearches(Summary& summary);
void MeasureCubeSearches(Summary& summary);
void MeasureBoundedWork(Summary& summary);

// In process.
void MeasureTilingFunctions(Summary& summary);
void MeasureModels(Summary& summary);
void MeasurePackV2(Summary& summary);
void MeasureCompiling(Summary& summary);
void MeasureCacheCharges(Summary& summary);

// By the cost model, so the same in every run.
void MeasureGraphPlans(Summary& summary);
void MeasureLayoutPlans(Summary& summary);
void MeasureMatmulPlans(Summary& summary);
void MeasureMatmulShortlist(Summary& summary);
void MeasureCubePlans(Summary& summary);

}  // namespace tilesmith::bench
