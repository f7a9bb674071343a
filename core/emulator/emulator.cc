// Runs an entry in a child process, which shares its outputs and its report with the parent.
#include "core/emulator/emulator.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/emulator/core.h"
#include "core/emulator/device.h"
#include "core/emulator/memory.h"

namespace tilesmith::emulator {
namespace {

using Entry = int (*)(void* const* buffers, const void* arguments);

bool IsReturned(Role role) { return role == Role::kOutput || role == Role::kInOut; }

void CheckOutputsAreKnown(const Machine& machine) {
  for (const auto& [name, role, memory, collides] : machine.allocations) {
    if (!IsReturned(role)) continue;
    const uint8_t* known = memory->known();
    const int64_t at =
        std::find_if(known, known + memory->bytes(), [](uint8_t bits) { return bits != 0xFF; }) -
        known;
    if (at == memory->bytes()) continue;
    const Access* write = memory->LastWrite(at);
    if (write == nullptr) {
      // No core is to blame, but the store that stops short is a good lead.
      std::string message = absl::StrCat("nothing writes byte ", at, " of ", name);
      if (const Access* before = at > 0 ? memory->LastWrite(at - 1) : nullptr) {
        const Step& last = machine.steps[before->step];
        absl::StrAppend(&message, "; ", last.name, " at line ", last.site.line, " on ",
                        NameOf(last.core), " writes the byte before it");
      }
      machine.Fail(FaultKind::kUninitialised, machine.report->site, {}, message);
    }
    const Step& step = machine.steps[write->step];
    machine.Fail(FaultKind::kUninitialised, step.site, step.core,
                 absl::StrCat(step.name, " leaves uninitialised data in byte ", at, " of ", name));
  }
}

// Makes a crash end this process quietly, whatever handlers the parent had.
void BecomeChild(int log) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_file = {};
  setrlimit(RLIMIT_CORE, &no_core_file);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) std::signal(number, SIG_DFL);
  dup2(log, STDERR_FILENO);
}

[[noreturn]] void Refuse(Report& report, absl::StatusCode code, const std::string& message) {
  report.refusal = code;
  report.Exit(Report::State::kRefused, message);
}

void* LoadLibrary(Report& report, const std::string& bytes) {
  const std::string path = absl::StrCat("/proc/self/fd/", memfd_create("kernel", 0));
  std::ofstream(path, std::ios::binary) << bytes;
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (library != nullptr) return library;
  Refuse(report, absl::StatusCode::kInvalidArgument,
         absl::StrCat("cannot load the kernels", absl::StripPrefix(dlerror(), path)));
}

[[noreturn]] void RunEntry(Machine& machine, void* library, const std::string& symbol,
                           std::string_view arguments) {
  const auto entry = reinterpret_cast<Entry>(dlsym(library, symbol.c_str()));
  if (entry == nullptr)
    Refuse(*machine.report, absl::StatusCode::kNotFound, "there is no entry named " + symbol);
  std::vector<void*> addresses;
  for (const auto& [name, role, memory, collides] : machine.allocations) {
    if (role == Role::kInOut) std::fill_n(memory->known(), memory->bytes(), 0xFF);
    addresses.push_back(memory->data());
  }
  // A copy on the heap is aligned for any struct.
  const std::vector<char> aligned(arguments.begin(), arguments.end());
  WithDevice(machine, [&](Runtime& device) {
    *static_cast<Runtime**>(dlsym(library, "tilesmith_runtime")) = &device;
    if (const int code = entry(addresses.data(), aligned.data()); code != 0)
      Refuse(*machine.report, absl::StatusCode::kFailedPrecondition,
             absl::StrCat(symbol, " returned ", code));
  });
  CheckOutputsAreKnown(machine);
  machine.report->Exit(Report::State::kReturned);
}

std::string DescribeCrash(int status, int log) {
  std::string text(2000, '\0');
  text.resize(std::max<int64_t>(0, pread(log, text.data(), text.size(), 0)));
  text = absl::StrReplaceAll(absl::StripAsciiWhitespace(text), {{"\n", " "}});
  return absl::StrCat("after this call the program ",
                      WIFSIGNALED(status)
                          ? absl::StrCat("was killed: ", strsignal(WTERMSIG(status)))
                          : absl::StrCat("exited with ", WEXITSTATUS(status)),
                      text.empty() ? "" : ": ", text);
}

PipeCycles MostCycles(const std::vector<PipeCycles>& cores) {
  PipeCycles most;
  for (const PipeCycles& core : cores)
    for (const auto pipe : kCyclesOfPipe) most.*pipe = std::max(most.*pipe, core.*pipe);
  return most;
}

}  // namespace

std::string_view NameOf(FaultKind kind) {
  static constexpr std::array kNames = {"dtype",     "round mode", "alignment",     "range",
                                        "placement", "overlap",    "bounds",        "uninitialised",
                                        "race",      "cache",      "unpaired flag", "resource",
                                        "deadlock",  "crash"};
  return kNames[static_cast<int>(kind)];
}

std::string Fault::ToString() const {
  return absl::StrCat(file, line > 0 ? absl::StrCat(":", line) : "", ": ",
                      std::string(NameOf(kind)),
                      core >= 0 ? " on " + NameOf(CoreId{core, on_cube}) : "", ": ", message);
}

PipeCycles Outcome::Busiest() const { return MostCycles(cycles); }

PipeCycles Outcome::BusiestCube() const { return MostCycles(cube_cycles); }

absl::StatusOr<Outcome> Module::Run(std::string_view entry, const Hardware& hardware,
                                    std::vector<Buffer> buffers, std::string_view arguments) const {
  if (hardware.vector_cores < 1 ||
      std::min({hardware.cube_cores, hardware.ub_bytes, hardware.l1_bytes, hardware.l0a_bytes,
                hardware.l0b_bytes, hardware.l0c_bytes, hardware.bt_bytes}) < 0)
    return absl::InvalidArgumentError("the emulator needs a vector core, and no negative size");

  const Pages report_pages(sizeof(Report), /*shared=*/true);
  const Pages cycle_pages((hardware.vector_cores + hardware.cube_cores) * sizeof(PipeCycles),
                          /*shared=*/true);
  if (report_pages.data() == nullptr || cycle_pages.data() == nullptr)
    return absl::ResourceExhaustedError("the host is out of memory");
  Machine machine = {.arch = arch_,
                     .hardware = hardware,
                     .report = new (report_pages.data()) Report(),
                     .cycles = reinterpret_cast<PipeCycles*>(cycle_pages.data())};

  std::vector<std::unique_ptr<Pages>> pages;
  for (const Buffer& buffer : buffers) {
    const int64_t size = std::max<int64_t>(buffer.size, buffer.bytes.size());
    const std::string name =
        buffer.name.empty() ? absl::StrCat("buffer ", pages.size()) : buffer.name;
    pages.push_back(std::make_unique<Pages>(size, IsReturned(buffer.role)));
    auto memory = std::make_unique<Memory>(pages.back()->data(), size);
    if (!memory->ok())
      return absl::ResourceExhaustedError(absl::StrCat("the host has no ", size, " B for ", name));
    std::ranges::copy(buffer.bytes, reinterpret_cast<char*>(memory->data()));
    machine.allocations.push_back(
        {name, buffer.role, std::move(memory), buffer.stores_may_collide});
  }

  const int log = memfd_create("kernel-stderr", MFD_CLOEXEC);
  const absl::Cleanup close_log = [log] { close(log); };
  // Or else the child would write what is buffered a second time.
  std::fflush(stdout);
  const pid_t child = fork();
  if (child < 0) return absl::ErrnoToStatus(errno, "cannot start the emulator's process");
  if (child == 0) {
    BecomeChild(log);
    RunEntry(machine, LoadLibrary(*machine.report, *library_), std::string(entry), arguments);
  }
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));

  const Report& report = *machine.report;
  if (report.state == Report::State::kRefused)
    return absl::Status(report.refusal, report.message.data());
  if (report.state != Report::State::kReturned) {
    return Outcome{
        .fault = Fault{report.kind, report.site.file != nullptr ? report.file.data() : file_name_,
                       report.site.line, report.core.index, report.core.is_cube,
                       report.state == Report::State::kFaulted ? report.message.data()
                                                               : DescribeCrash(status, log)}};
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Memory& memory = *machine.allocations[i].memory;
    if (IsReturned(buffers[i].role))
      buffers[i].bytes.assign(reinterpret_cast<const char*>(memory.data()), memory.bytes());
  }
  const PipeCycles* vectors = machine.cycles;
  const PipeCycles* cubes = vectors + hardware.vector_cores;
  return Outcome{
      .buffers = std::move(buffers),
      .cycles = {vectors, vectors + std::min(report.vector_cores, hardware.vector_cores)},
      .cube_cycles = {cubes, cubes + std::min(report.cube_cores, hardware.cube_cores)}};
}

}  // namespace tilesmith::emulator
