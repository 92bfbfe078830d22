//! Writing files.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub fn check_is_not_input(output: &Path, input: &Path) -> Result<()> {
    let is_input = output.canonicalize().ok() == input.canonicalize().ok() && output.is_file();
    ensure!(!is_input, "{} is the input: name another file with -o", input.display());
    Ok(())
}

/// Atomically replaces the contents of the file at `path`. On an error, the file is unchanged.
pub fn replace_file(path: &Path, contents: &[u8]) -> Result<()> {
    replace(path, contents).with_context(|| format!("cannot write {}", path.display()))
}

fn replace(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    let old = fs::metadata(path).ok();
    // Write to a device or a pipe directly, since a rename would replace it with a regular file.
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return match fs::write(path, contents) {
            // A reader that closes the pipe early, as `head` does, is not an error.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result,
        };
    }
    // Follow a symbolic link, which a rename would replace too.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    fs::metadata(folder)?;
    // A file that `tempfile` itself creates is private to the user.
    let mut new = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    new.write_all(contents)?;
    if let Some(old) = old {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.persist(&path)?;
    Ok(())
}
