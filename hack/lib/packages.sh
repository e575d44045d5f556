# shellcheck shell=bash
# The Debian packages behind each script, in the form that install_packages takes.
# shellcheck disable=SC2034 # each script uses its own

BUILD_PACKAGES=(gcc libc6-dev cmake:cmake ninja-build:ninja pkg-config:pkg-config libcurl4-openssl-dev libcjson-dev
  libyaml-dev libwebsockets-dev libwebsockets-evlib-uv libuv1-dev libssl-dev 'libllhttp-dev|node-llhttp' libnghttp2-dev
  zlib1g-dev libcmocka-dev)
FUZZ_PACKAGES=(clang:clang libclang-rt-dev)
# For tools.sh. curl only recommends the certificates, and recommended packages are not installed.
DOWNLOAD_PACKAGES=(curl:curl ca-certificates)
LINT_PACKAGES=("${DOWNLOAD_PACKAGES[@]}" git:git clang-format:clang-format clang-tidy:clang-tidy shellcheck:shellcheck
  mypy python3-typeshed)
CONTROL_PLANE_PACKAGES=("${DOWNLOAD_PACKAGES[@]}" etcd-server:etcd openssl:openssl jq:jq iproute2:ss procps:pgrep)
NODE_PACKAGES=(containerd:containerd runc:runc containernetworking-plugins busybox-static iptables:iptables)
IMAGE_PACKAGES=(buildah:buildah mmdebstrap:mmdebstrap)
E2E_PACKAGES=(python3-pytest python3-pytest-timeout python3-pytest-xdist python3-yaml python3-websockets python3-jwt
  python3-cryptography python3-h2 haproxy:haproxy nginx-light:nginx 'promtool|prometheus:promtool' git:git
  dpkg-dev file:file nghttp2-client:h2load python3-grpcio python3-selenium chromium:chromium chromium-driver:chromedriver
  "${DOWNLOAD_PACKAGES[@]}")
