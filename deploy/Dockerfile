# From the repository's root: docker build -f deploy/Dockerfile -t tilesmith:0.1.0 .
ARG BASE_IMAGE=docker.io/library/debian:12-slim

FROM ${BASE_IMAGE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends \
      g++ cmake ninja-build pkg-config dpkg-dev file \
      libgrpc++-dev libprotobuf-dev protobuf-compiler-grpc grpc-proto libssl-dev \
      prometheus-cpp-dev libcli11-dev libinih-dev libonnx-dev
COPY . /src
ARG OPTIMIZATION=-O2
ARG JOBS
RUN cmake -S /src -B /build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_UNITY_BUILD=ON \
      -DCMAKE_CXX_FLAGS_RELEASE="${OPTIMIZATION} -DNDEBUG" -DTILESMITH_BUILD_TESTS=OFF \
 && cmake --build /build --parallel "${JOBS:-$(nproc)}" --target package

FROM ${BASE_IMAGE}
# The package names the shared libraries that it needs.
COPY --from=build /build/tilesmith_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/tilesmith_*.deb \
 && apt-get clean && rm -rf /var/lib/apt/lists/* /tmp/tilesmith_*.deb
USER 65532:65532
EXPOSE 50051
# Under TLS, set TILESMITH_TLS_CA and the like for this probe.
HEALTHCHECK --interval=10s --timeout=5s CMD ["tilesmith", "health", "--timeout=3s"]
# It does not start until it is given --tls_cert and --tls_key, or --plaintext.
ENTRYPOINT ["tilesmithd", "--listen=0.0.0.0:50051"]
