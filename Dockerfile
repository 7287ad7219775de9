# The image that the manifests in configs/cluster run. See man/psctl-deploy.7.md.
FROM debian:13-slim AS build
WORKDIR /src
COPY . .
# The image has no mpirun, and Open MPI's libraries would double its size.
ARG PSCTL_MPI=OFF
RUN ./setup.sh package

FROM debian:13-slim
RUN --mount=type=bind,from=build,source=/src/build,target=/mnt \
    apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        ca-certificates tini /mnt/psctl_*.deb \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home psctl
# A number, since Kubernetes cannot tell from a name that the user is not root.
USER 10001:10001
WORKDIR /home/psctl
# Process 1 ignores every signal that it does not catch, and only `train` and `serve` catch SIGTERM.
# tini passes signals on, and reaps what a reader program leaves behind.
ENTRYPOINT ["tini", "--", "psctl"]
CMD ["--help"]
