# shellcheck shell=bash
# Programs that Debian does not package. Each comes from PATH, else from conda-forge if a conda client is installed,
# else from its makers' downloads, checked against their checksums. They are kept in $CACHE/tools.

KUBERNETES_PROGRAMS=(kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy kubectl)
KUBERNETES_NEWEST=1.34.3
HELM_VERSION=4.2.0
RUFF_VERSION=0.16.9
GRPCURL_VERSION=1.9.3
JUPYTERLAB_VERSION=4.6.4
MICROMAMBA_VERSION=2.3.2
NODE_VERSION=22

go_architecture() {
  case $(uname -m) in
    x86_64) echo amd64 ;;
    aarch64) echo arm64 ;;
    *) uname -m ;;
  esac
}

# download_checked URL CHECKSUM_SUFFIX FILE
download_checked() {
  local fetch=(curl --fail --silent --show-error --location --retry 2 --connect-timeout 20 --max-time 900) wanted
  wanted=$("${fetch[@]}" "$1$2") || die "cannot download $1$2"
  "${fetch[@]}" --output "$3" "$1" || die "cannot download $1"
  [[ $(sha256sum <"$3") == "${wanted:0:64}  -" ]] || die "$1 does not match its checksum"
}

# from_conda PREFIX PACKAGE...
from_conda() {
  local client
  for client in micromamba mamba conda; do
    have $client || continue
    say "installing ${*:2} with $client"
    $client create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" >/dev/null && return
    rm -rf "$1"
  done
  return 1
}

download_kubernetes() {
  local program base=${BERTH_K8S_DOWNLOADS:-https://dl.k8s.io/release}
  for program in "${KUBERNETES_PROGRAMS[@]}"; do
    download_checked "$base/v$1/bin/linux/$(go_architecture)/$program" .sha256 "$2/$program"
    chmod +x "$2/$program"
  done
}

# unpack_program URL CHECKSUM_SUFFIX PROGRAM DIRECTORY
unpack_program() {
  download_checked "$1" "$2" "$4/archive"
  tar -xzf "$4/archive" -C "$4" --strip-components=1 --wildcards "*/$3"
  rm "$4/archive"
}

download_helm() {
  unpack_program "https://get.helm.sh/helm-v$1-linux-$(go_architecture).tar.gz" .sha256sum helm "$2"
}

download_ruff() {
  unpack_program "https://github.com/astral-sh/ruff/releases/download/$1/ruff-$(uname -m)-unknown-linux-musl.tar.gz" \
    .sha256 ruff "$2"
}

download_micromamba() {
  local releases=https://github.com/mamba-org/micromamba-releases/releases
  download_checked "$releases/download/$1-0/micromamba-linux-$(uname -m | sed s/x86_//)" .sha256 "$2/micromamba"
  chmod +x "$2/micromamba"
}

# fetch_tool NAME VERSION CONDA_PACKAGE...
fetch_tool() {
  local name=$1 version=$2 prefix=$CACHE/tools/$1-$2
  shift 2
  [[ ! -e $prefix/complete ]] || return 0
  rm -rf "$prefix"
  if ! from_conda "$prefix" "${@/%/=$version}"; then
    declare -F "download_$name" >/dev/null || die "cannot install $name $version from conda-forge"
    say "downloading $name $version"
    mkdir -p "$prefix/bin"
    "download_$name" "$version" "$prefix/bin"
  fi
  touch "$prefix/complete"
}

# use_tool NAME VERSION CONDA_PACKAGE...: puts it first on PATH.
use_tool() {
  locked "$1" fetch_tool "$@"
  PATH=$CACHE/tools/$1-$2/bin:$PATH
}

# use_kubernetes [VERSION]: PATH serves only if it has every program (many machines have kubectl alone).
use_kubernetes() {
  if ! hash "${KUBERNETES_PROGRAMS[@]}" 2>/dev/null || [[ -n $1 && $(kube-apiserver --version) != *" v$1" ]]; then
    use_tool kubernetes "${1:-$KUBERNETES_NEWEST}" kubernetes-{server,node,client}
  fi
}

use_helm() {
  have helm || use_tool helm $HELM_VERSION kubernetes-helm
}

use_ruff() {
  have ruff || use_tool ruff $RUFF_VERSION ruff
}

# These come from conda-forge alone. JupyterLab stays off PATH, because it brings its own Python.
use_stock_programs() {
  have micromamba || have mamba || have conda || use_tool micromamba $MICROMAMBA_VERSION micromamba
  have grpcurl || use_tool grpcurl $GRPCURL_VERSION grpcurl
  locked jupyterlab fetch_tool jupyterlab $JUPYTERLAB_VERSION jupyterlab
  export BERTH_JUPYTERLAB=$CACHE/tools/jupyterlab-$JUPYTERLAB_VERSION
}

install_sdk() {
  cmp --silent "$1/package-lock.json" "$1/node_modules/installed-lock.json" && return
  say "installing the sandbox API's client with npm"
  (cd "$1" && npm ci --silent --ignore-scripts --no-audit --no-fund) || die "cannot install $1/package.json"
  cp "$1/package-lock.json" "$1/node_modules/installed-lock.json"
}

# The npm package e2b, which needs Node.js 20.18.1.
use_sdk() {
  if ! have node || ! have npm || ! printf '%s\n' v20.18.1 "$(node --version)" | sort --check=quiet --version-sort; then
    use_tool nodejs $NODE_VERSION nodejs
  fi
  locked sdk install_sdk "$ROOT/test/e2e/sdk"
}
