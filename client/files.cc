#include "client/files.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <memory>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace tilesmith {
namespace {

absl::Status FileError(absl::string_view verb, absl::string_view name) {
  const std::string reason = std::generic_category().message(errno);
  return absl::InvalidArgumentError(absl::StrCat("cannot ", verb, " ", name, ": ", reason));
}

absl::StatusOr<std::string> ReadStream(std::FILE* file, absl::string_view name) {
  std::string bytes;
  std::array<char, 16384> block{};
  while (std::feof(file) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file));
    if (std::ferror(file) != 0) return FileError("read", name);
  }
  return bytes;
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                             &std::fclose);
  if (file == nullptr) return FileError("read", path.string());
  return ReadStream(file.get(), path.string());
}

absl::Status WriteFile(const std::filesystem::path& path, absl::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  file.close();
  return file.good() ? absl::OkStatus() : FileError("write", path.string());
}

absl::StatusOr<std::string> ReadInput() { return ReadStream(stdin, "standard input"); }

}  // namespace tilesmith
