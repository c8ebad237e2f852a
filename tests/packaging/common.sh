# Shared by the scripts of this folder: pinned tools and assertions.
# shellcheck shell=bash

ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/nodeaddr
# shellcheck disable=SC2034 # used by the scripts that source this one
CHART=$ROOT/charts/nodeaddr

die() { echo "FAILED: $*" >&2; exit 1; }
step() { printf '[%3ds] %s\n' "$SECONDS" "$*"; }

# once PREFIX CMD...: run CMD, which fills the folder PREFIX, unless it has succeeded before.
once() (
  local prefix=$1
  shift
  mkdir -p "$CACHE/packaging"
  exec 9>"$prefix.lock"
  flock 9
  [[ ! -e $prefix/installed ]] || exit 0
  rm -rf "$prefix"
  "$@" >&2
  touch "$prefix/installed"
)

# conda_tools PACKAGE=VERSION...: put the programs of these conda-forge packages on PATH.
conda_tools() {
  local package prefix
  for package; do
    prefix=$CACHE/packaging/${package/=/-}
    once "$prefix" micromamba create --quiet --yes --prefix "$prefix" \
      --override-channels --channel conda-forge "$package"
    PATH=$prefix/bin:$PATH
  done
}

# Unpacked, because installing the package would start a server. conda-forge's lacks promtool.
unpack_prometheus() {
  mkdir "$1"
  cd "$1" || return
  ((EUID != 0)) || apt-get update -qq
  apt-get download -qq -o APT::Sandbox::User="$(id -un)" prometheus
  dpkg --extract prometheus_*.deb .
  if [[ ! -e usr/bin/promtool ]]; then
    apt-get download -qq -o APT::Sandbox::User="$(id -un)" promtool
    dpkg --extract promtool_*.deb .
  fi
  rm ./*.deb
}

chart_tools() {
  conda_tools kubernetes-helm=4.2.0 go-yq=4.53.2 jq=1.8.2
  once "$CACHE/packaging/prometheus" unpack_prometheus "$CACHE/packaging/prometheus"
  PATH=$CACHE/packaging/prometheus/usr/bin:$PATH
}

# debian_tools PACKAGE...
debian_tools() {
  local package missing=()
  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
}

# same WHAT EXPECTED ACTUAL
same() {
  [[ $2 == "$3" ]] || die "$1"$'\n'"expected: $2"$'\n'"     got: $3"
}

# fails_with PATTERN CMD...: the command must fail, and for this reason.
fails_with() {
  local pattern=$1 output
  shift
  if output=$("$@" 2>&1); then die "should have failed: $*"; fi
  grep -Eq -- "$pattern" <<<"$output" || die "$* failed without /$pattern/: $output"
}
