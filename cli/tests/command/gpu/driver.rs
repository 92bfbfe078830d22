//! `eyot run` on NVIDIA's driver, of which the tests have only a mock.

use eyot_harness::testing::has_program;

use crate::{Folder, finish};

/// The mock divides 1000 instead, which tells the two apart.
const DIVIDE: &str = "function %divide(i32) -> i32 {
block0(v0: i32):
    v1 = iconst.i32 100
    v2 = udiv v1, v0
    return v2
}
; print: %divide(5)
; print: %divide(0)
; print: %divide(10)
; print: %divide(-1)
; print: %divide(20)
";

#[test]
fn run_uses_a_device_that_can_take_the_target() {
    if !has_program("cc") {
        return;
    }
    let unwelcome = DIVIDE.replace("%divide", "%unwelcome");
    let folder = Folder::with(&[
        ("mock.c", include_str!("mock_driver.c")),
        ("a.clif", DIVIDE),
        ("b.clif", &unwelcome),
    ]);
    folder.quietly("cc", &["-shared", "-fPIC", "mock.c", "-o", "libcuda.so.1"]);
    let eyot = |arguments: &[&str]| {
        let mut command = folder.command("eyot", arguments);
        command.env("LD_LIBRARY_PATH", folder.path(""));
        command
    };

    let device = finish(&mut eyot(&["run", "a.clif", "--target", "nvptx64 sm_86"]));
    assert_eq!(
        device.stdout, "%divide(5) -> 200\n%divide(10) -> 100\n%divide(20) -> 50\n0 passed, 2 failed\n",
        "{}",
        device.stderr
    );
    for line in [
        "(0) trapped with `int_divz`",
        "(-1) faulted: cuCtxSynchronize gave LAUNCH_FAILED",
        "ran on this machine's NVIDIA GPU",
    ] {
        assert!(device.stderr.contains(line), "{}", device.stderr);
    }
    let refused = finish(&mut eyot(&["run", "b.clif", "--target", "nvptx64"])).stderr;
    assert!(refused.contains("cuModuleLoadDataEx gave error 218: not this one"), "{refused}");

    let too_new = finish(&mut eyot(&["run", "a.clif", "--target", "nvptx64 sm_90"]));
    let no_device = finish(eyot(&["run", "a.clif", "--target", "nvptx64"]).env("MOCK_HAS_NO_DEVICE", "1"));
    for simulated in [too_new, no_device] {
        assert!(
            simulated.stdout.starts_with("%divide(5) -> 20\n%divide(10) -> 10\n"),
            "{}",
            simulated.stdout
        );
        assert!(simulated.stderr.contains("(0) trapped with `int_divz`"), "{}", simulated.stderr);
        assert!(simulated.stderr.contains("nvptx64 ran on Eyot's PTX simulator, not hardware"));
    }
}
