# Berth's image: the binary, the sandboxes' agent, the libraries that they load and a CA bundle. hack/image builds it.
ARG BASE=docker.io/library/debian:bookworm-slim

# For sandboxes on a cluster that cannot pull an image: hack/image --target python
FROM ${BASE} AS python
RUN apt-get update && apt-get install -y --no-install-recommends python3-minimal \
    && ln -s python3 /usr/bin/python && rm -rf /var/lib/apt/lists/* /var/cache/apt

FROM ${BASE} AS toolchain
COPY hack/lib/common.sh hack/lib/packages.sh hack/lib/apt-install /source/hack/lib/
RUN bash -c 'source /source/hack/lib/common.sh && install_packages "${BUILD_PACKAGES[@]}" busybox-static ca-certificates' \
    && apt-get clean

FROM toolchain AS build
WORKDIR /source
COPY . .
RUN cmake --preset release \
    && cmake --build build/release --target berth berth-agent rooms \
    && hack/lib/collect-runtime /root-berth build/release/berth build/release/berth-agent \
    && install -D -t /root-rooms/bin build/release/rooms /bin/busybox \
    && chroot /root-rooms /bin/busybox --install -s /bin \
    && install -d -m 1777 /root-rooms/tmp

# The example app, with busybox for exec handlers: hack/image --target rooms
FROM scratch AS rooms
COPY --from=build /root-rooms /
USER 65532:65532
ENTRYPOINT ["/bin/rooms"]

FROM scratch AS berth
LABEL org.opencontainers.image.title=berth org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /root-berth /
USER 65532:65532
EXPOSE 8080 9090
ENTRYPOINT ["/usr/bin/berth"]
