// tile_rows [SERVER]: asks how many rows of a caller's own kernel to take at a time.
#include <iostream>

#include "client/client.h"

int main(int argc, char** argv) {
  tilesmith::ClientOptions options;
  if (argc > 1) options.target = argv[1];
  options.fallback.emplace();
  const absl::StatusOr<tilesmith::Client> client = tilesmith::Client::Connect(options);
  if (!client.ok()) {
    std::cerr << client.status() << "\n";
    return 1;
  }

  tilesmith::v1::TileRequest request;
  request.mutable_platform()->set_soc("Ascend910B2");
  (*request.mutable_dims())["n"] = 1000;
  tilesmith::v1::Space& space = *request.mutable_kernel()->mutable_space();
  tilesmith::v1::Variable& rows = *space.add_variables();
  rows.set_name("rows");
  rows.set_max("n");
  tilesmith::v1::Container& queue = *space.add_containers();
  queue.set_name("queue");
  queue.set_scope(tilesmith::v1::SCOPE_UB);
  queue.set_copies(2);
  tilesmith::v1::SizedName& tile = *queue.add_tensors();
  tile.set_name("x");
  tile.set_bytes("rows * 1024");

  const absl::StatusOr<tilesmith::v1::TileResponse> response = client->Tile(request);
  if (!response.ok()) {
    std::cerr << response.status().message() << "\n";
    return 1;
  }
  std::cout << response->plan().fields().at("rows") << " rows, from "
            << (client->fallback_calls() == 0 ? "the server" : "the fallback") << "\n";
}
