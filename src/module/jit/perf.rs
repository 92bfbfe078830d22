//! Names JIT functions for `perf`.

use std::fmt::Write as _;
use std::fs::OpenOptions;
use std::io::Write as _;
use std::os::unix::fs::OpenOptionsExt;

use eyot_link::Layout;

/// Appends the functions to the process's perf map, if it runs under `perf record`, which sets `PERF_BUILDID_DIR`.
pub(super) fn record(layout: &Layout, code: u64) {
    if std::env::var_os("PERF_BUILDID_DIR").is_none() {
        return;
    }
    let mut lines = String::new();
    for (function, offset) in layout.functions() {
        _ = writeln!(
            lines,
            "{:x} {:x} {}",
            code + offset,
            function.size,
            function.name.replace(char::is_control, " ")
        );
    }
    // `perf` looks only here. Anyone can write to the folder, so a link is not followed.
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let file = OpenOptions::new().create(true).append(true).custom_flags(libc::O_NOFOLLOW).open(path);
    // The code is right without its names, so a failure does not stop the program.
    _ = file.and_then(|mut file| file.write_all(lines.as_bytes()));
}
