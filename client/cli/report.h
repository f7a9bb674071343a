// Responses as text for a terminal.
#pragma once

#include <string>

#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::cli {

std::string ToText(const v1::TileResponse& response);
std::string ToText(const v1::ComputeOccupancyResponse& response);
std::string ToText(const v1::DescribeKernelResponse& response);
std::string ToText(const v1::ListPlatformsResponse& response);
std::string ToText(const v1::ListOpsResponse& response);

}  // namespace tilesmith::cli
