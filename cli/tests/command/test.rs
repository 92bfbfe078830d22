//! `eyot test`.

use crate::{Folder, HALVE, NATIVE};

fn filetest(tests: &str, comments: &str) -> String {
    format!("{tests}\ntarget {NATIVE}\n{HALVE}{comments}\n")
}

#[test]
fn it_counts_the_files_under_a_folder() {
    let folder = Folder::with(&[
        ("t/compile.clif", &filetest("test compile", "; check: vcvtph2ps\n; check: vcvtps2ph")),
        ("t/deep/legalize.clif", &filetest("test legalize", "; check: fpromote\n; check: fdemote")),
        ("t/run.clif", &format!("test run\ntest interpret\n{HALVE}; run: %halve(0x1.0) == 0x0.8")),
        ("t/notes.txt", "not a test"),
    ]);
    assert_eq!(folder.quietly("eyot", &["test", "t"]), "3 passed, 0 failed\n");
}

#[test]
fn each_kind_of_test_can_fail() {
    for (tests, comments, expected) in [
        (
            "test compile",
            "; check: vdivps",
            "a.clif:3: in %halve: the output on x86_64 x86-64-v3 does not match",
        ),
        (
            "test legalize",
            "; not: fdemote",
            "a.clif:3: in %halve: the output on x86_64 x86-64-v3 does not match",
        ),
        (
            "test interpret",
            "; run: %halve(0x1.0) == 0x1.0",
            "a.clif:9: %halve(0x1.000p0) returned 0x1.000p-1, and",
        ),
        ("test compile precise-output", "", "a.clif:8: the output of %halve differs"),
        ("test run", "", "a.clif:1: the file has no run lines"),
        ("test cat", "", "a.clif:1: unknown test `cat`"),
        ("", "", "a.clif: the file has no `test` line"),
    ] {
        let output = Folder::with(&[("a.clif", &filetest(tests, comments))]).eyot(&["test", "a.clif"]);
        assert_eq!((output.code, output.stdout.as_str()), (1, "0 passed, 1 failed\n"));
        assert!(output.stderr.starts_with(expected), "{}", output.stderr);
    }
}

#[test]
fn blessing_rewrites_only_the_expected_output() {
    let second = format!("; About the next one.\n{}", HALVE.replace("%halve", "%other"));
    let original = filetest("test compile precise-output", &second).replace('\n', "\r\n");
    let folder = Folder::with(&[("a.clif", &original)]);
    folder.quietly("eyot", &["test", "a.clif", "--bless"]);
    folder.quietly("eyot", &["test", "a.clif"]);
    let blessed = folder.read("a.clif");
    assert!(
        blessed.matches("; Output:\r\n").count() == 2 && blessed.contains("\r\n; About the next one.\r\n")
    );

    std::fs::write(folder.path("a.clif"), blessed.replacen("vcvtps2ph", "nop", 1)).unwrap();
    assert_eq!(folder.eyot(&["test", "a.clif"]).code, 1);
    folder.quietly("eyot", &["test", "a.clif", "--bless"]);
    assert_eq!(folder.read("a.clif"), blessed);
}
