//! Keeps what takes long to build in the target folder.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs")
}

/// The file that `build` writes. It runs only if no earlier run had the same `inputs`.
pub fn cached(name: &str, inputs: impl Hash, build: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    let path = folder().join(format!("{:016x}-{name}", hasher.finish()));
    if !path.exists() {
        eprintln!("building {name}");
        fs::create_dir_all(folder())?;
        // An interrupted build must not look finished.
        let workplace = tempfile::tempdir_in(folder())?;
        let unfinished = workplace.path().join(name);
        build(&unfinished).with_context(|| format!("cannot build {name}"))?;
        fs::rename(unfinished, &path)?;
    }
    Ok(path)
}
