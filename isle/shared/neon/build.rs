fn main() -> eyot_isle_build::Result<()> {
    eyot_isle_build::share_rules()
}
