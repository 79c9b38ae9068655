#!/usr/bin/env bash
# Puts ompkit's programs in $RUNNER_TEMP/ompkit/bin, for the job's later steps.
#
#   download   takes those of the release that the action's ref names; else it outputs `build-key`
#   build      compiles them
set -euo pipefail
root=$RUNNER_TEMP/ompkit
cd "$(dirname "$0")/../../.."
sources=(Cargo.toml Cargo.lock README.md src protocol fake-omp harness benches)
manifest() { sed -n "s/^$1 = \"\(.*\)\"\$/\1/p" Cargo.toml; }

download_release() {
  local tag target
  tag=v$(manifest version)
  [[ -n ${ACTION_REPOSITORY:-} && -n ${ACTION_REF:-} ]] || return
  # A branch has the version of the last release, but not its code.
  [[ $ACTION_REF == "$tag" || $ACTION_REF == "$(gh api "repos/$ACTION_REPOSITORY/commits/$tag" --jq .sha)" ]] || return
  # .ci/platforms has Node's names for the systems.
  local os=${RUNNER_OS/macOS/darwin}
  target=$(awk -v os="${os/Windows/win32}" -v cpu="$RUNNER_ARCH" \
    '$3 == tolower(os) && $4 == tolower(cpu) { print $1 }' .ci/platforms)
  archive=ompkit-${tag#v}-$target.tar.gz
  gh release download "$tag" --repo "$ACTION_REPOSITORY" --pattern "$archive*" --dir "$work"
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
case $1 in
  download)
    echo "$root/bin" >>"$GITHUB_PATH"
    key=$(find "${sources[@]}" -type f -exec shasum -a 256 {} + | LC_ALL=C sort | shasum -a 256 | cut -c-32)
    # An earlier use of the action in this job has left these very programs.
    if [[ -x $root/bin/ompkit && $(cat "$root/key") == "$key" ]]; then exit; fi
    rm -rf "$root" && mkdir -p "$root/bin" && echo "$key" >"$root/key"
    if download_release; then
      (cd "$work" && shasum -a 256 --check "$archive.sha256")
      tar -xzf "$work/$archive" -C "$root/bin" --strip-components=1
    else
      echo "build-key=ompkit-$RUNNER_OS-$RUNNER_ARCH-${ImageOS:-}-$key" >>"$GITHUB_OUTPUT"
    fi
    ;;
  build)
    # From a copy and with a named toolchain: this checkout may lie below the caller's, where their
    # rust-toolchain.toml and .cargo/config.toml would apply.
    RUSTUP_TOOLCHAIN=$(manifest rust-version)
    export RUSTUP_TOOLCHAIN
    cp -R "${sources[@]}" "$work"
    cd "$work"
    if hash rustup 2>/dev/null; then rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update; fi
    env -u RUSTFLAGS -u CARGO_BUILD_TARGET -u CARGO_TARGET_DIR cargo install --locked --path . --root "$root"
    ;;
esac
