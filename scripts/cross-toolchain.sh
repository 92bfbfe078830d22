# Sourced by the scripts that build Rust for other hosts. `use_toolchain_for TRIPLE...` sets `std_options`, which Cargo
# needs to find the standard library of those triples.
#
# It asks rustup for the libraries. If that fails, it installs conda-forge's Rust, and builds them from source.

export CARGO_TARGET_DIR="$PWD/target/hosts"
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false CARGO_PROFILE_DEV_CODEGEN_UNITS=1

use_toolchain_for() {
    std_options=()
    rustup target add "$@" 2>/dev/null && return
    local version prefix=$CARGO_TARGET_DIR/toolchain
    version=$(sed --quiet 's/^rust-version = "\(.*\)"/\1.0/p' Cargo.toml)
    if [ ! -x "$prefix/bin/cargo" ]; then
        micromamba create --yes --quiet --prefix "$prefix" --no-deps --channel conda-forge \
            "rust=$version" "rust-src=$version" "rust-std-x86_64-unknown-linux-gnu=$version"
    fi
    export PATH="$prefix/bin:$PATH" RUSTC_BOOTSTRAP=1
    std_options=(-Zbuild-std)
}
