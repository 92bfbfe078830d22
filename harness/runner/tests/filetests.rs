//! Runs every `.clif` file under `filetests/` and `examples/`.

use std::collections::BTreeMap;

use eyot_harness::execute::Executor;
use eyot_harness::filetest::{Options, find_files, test_file};
use eyot_harness::testing::{in_repository, skip};
use rayon::prelude::*;

#[test]
fn filetests() {
    let files = find_files(&[in_repository("filetests"), in_repository("examples")]).unwrap();
    let options = Options { skip_missing_emulators: true, ..Options::default() };
    let verdicts: Vec<_> = files
        .par_iter()
        .map_init(Executor::default, |executor, path| test_file(path, options, executor))
        .collect();

    let errors: Vec<_> = verdicts.iter().flat_map(|verdict| verdict.errors.clone()).collect();
    assert!(errors.is_empty(), "{} errors:\n{}", errors.len(), errors[..errors.len().min(50)].join("\n"));
    let mut skipped = BTreeMap::new();
    for reason in verdicts.iter().flat_map(|verdict| &verdict.skipped) {
        *skipped.entry(reason).or_insert(0) += 1;
    }
    for (reason, count) in skipped {
        skip(format_args!("the run lines of {count} files on {reason}"));
    }
}

/// QEMU lacks AVX-VNNI, so this file has no `test run` of its own, which would fail on other hosts.
#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn avx_vnni_runs_on_a_host_that_has_it() {
    if !is_x86_feature_detected!("avxvnni") {
        return eyot_harness::testing::note("skipped: the host lacks AVX-VNNI");
    }
    let text =
        std::fs::read_to_string(in_repository("filetests/runtests/x64/dot_products-vnni.clif")).unwrap();
    let file = tempfile::NamedTempFile::with_suffix(".clif").unwrap();
    std::fs::write(&file, format!("test run\n{text}")).unwrap();
    let verdict = test_file(file.path(), Options::default(), &mut Executor::default());
    assert!(verdict.errors.is_empty(), "{}", verdict.errors.join("\n"));
}
