# docker build --target manager -t belay-manager .
# docker build --target runner -t belay-runner .
ARG GO_IMAGE=docker.io/library/golang:1.27
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
ARG TARGETARCH
ARG VERSION
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOARCH=$TARGETARCH go build \
    -ldflags="-s -w -X belay.dev/belay/internal/version.stamped=$VERSION" -o /out/ ./cmd/manager ./agent-runner ./agent-runner/belay-push

FROM $BASE_IMAGE AS base
# The clone sets LFS up in the repositories that want it, so git-lfs is not set up for all.
RUN apt-get update && apt-get install -y --no-install-recommends \
      ca-certificates curl git git-lfs jq make openssh-client patch procps python3 ripgrep && \
    rm -rf /var/lib/apt/lists/* /etc/gitconfig && \
    groupadd --gid 65532 agent && useradd --uid 65532 --gid 65532 --no-log-init --create-home --shell /bin/bash agent

FROM base AS runner
COPY --from=build /out/agent-runner /out/belay-push /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/agent-runner"]

FROM scratch AS manager
COPY --from=base /etc/passwd /etc/group /etc/
COPY --from=base /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/manager /manager
USER 65532:65532
ENTRYPOINT ["/manager"]
