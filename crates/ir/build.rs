fn main() -> eyot_isle_build::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    eyot_isle_build::write_numerics()
}
