// The only code that links MPI. It is a loadable module, so that psctl can start without MPI.
#include <mpi.h>

#include <type_traits>

#include "engine/collective/mpi_module.h"

namespace psctl {
namespace {

using Handle = MpiModule::Handle;
using Kind = Collective::Operation::Kind;

static_assert(std::is_pointer_v<MPI_Comm> && std::is_pointer_v<MPI_Request>);

MPI_Request* AsRequest(Handle* request) { return reinterpret_cast<MPI_Request*>(request); }

int Start(int* rank, int* size) {
  int provided = 0;
  if (const int code = MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided)) {
    return code;
  }
  if (provided < MPI_THREAD_SERIALIZED) return MPI_ERR_UNSUPPORTED_OPERATION;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  return MPI_Comm_size(MPI_COMM_WORLD, size);
}

int Duplicate(Handle* communicator, Handle* request) {
  return MPI_Comm_idup(MPI_COMM_WORLD, reinterpret_cast<MPI_Comm*>(communicator),
                       AsRequest(request));
}

int Begin(Kind kind, MpiModule::Parts out, MpiModule::Parts in, Handle communicator,
          Handle* request) {
  auto* ranks = static_cast<MPI_Comm>(communicator);
  switch (kind) {
    case Kind::kAllGather:
      return MPI_Iallgatherv(out.data, out.counts[0], MPI_BYTE, in.data, in.counts, in.offsets,
                             MPI_BYTE, ranks, AsRequest(request));
    case Kind::kAllToAll:
      return MPI_Ialltoallv(out.data, out.counts, out.offsets, MPI_BYTE, in.data, in.counts,
                            in.offsets, MPI_BYTE, ranks, AsRequest(request));
    default:
      return MPI_ERR_OP;
  }
}

int Send(const char* bytes, int count, int to, Handle* request) {
  return MPI_Isend(bytes, count, MPI_BYTE, to, 0, MPI_COMM_WORLD, AsRequest(request));
}

int Receive(char* bytes, int* count, int* from) {
  int found = 0;
  MPI_Status status;
  *from = -1;
  const int code = MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, &status);
  if (code != 0 || found == 0) return code;
  const int room = *count;
  *from = status.MPI_SOURCE;
  MPI_Get_count(&status, MPI_BYTE, count);
  return MPI_Recv(bytes, room, MPI_BYTE, *from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int Test(Handle* request, int* done) {
  return MPI_Test(AsRequest(request), done, MPI_STATUS_IGNORE);
}

}  // namespace
}  // namespace psctl

const psctl::MpiModule* PsctlMpiModule() {
  using namespace psctl;
  static const MpiModule kModule = {Start, Duplicate, Begin, Send, Receive, Test, MPI_Finalize};
  return &kModule;
}
