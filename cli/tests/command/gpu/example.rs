//! `examples/gpu_f16x4.rs`. A mock driver records its launch, and a simulator gives the launch's results.

#![cfg(target_os = "linux")]

#[path = "../../../examples/gpu_f16x4.rs"]
mod program;

use std::{env, fs};

use eyot_harness::execute::gpu::{Ending, Launch};
use eyot_harness::testing::has_program;

use super::driver::build_mock;
use super::{GPUS, launch_on, words};
use crate::{Folder, Output, finish};

/// Runs the example with a device of this `sm_` version. A process loads one driver, so the test runs itself again.
fn run_example(folder: &Folder, version: Option<&str>) -> Output {
    let arguments = ["--exact", "gpu::example::the_example_checks_what_its_launch_gives", "--nocapture"];
    let mut command = folder.command(env::current_exe().unwrap().to_str().unwrap(), &arguments);
    command.env("LD_LIBRARY_PATH", folder.path("")).env("BE_THE_EXAMPLE", "1");
    finish(command.envs(version.map(|version| ("MOCK_VERSION", version))))
}

fn with_mock() -> Folder {
    let folder = Folder::with(&[("mock.c", include_str!("recording_driver.c"))]);
    build_mock(&folder, &[]);
    folder
}

#[test]
fn the_example_checks_what_its_launch_gives() {
    if env::var_os("BE_THE_EXAMPLE").is_some() {
        return program::main().unwrap();
    }
    if !has_program("cc") {
        return;
    }
    let folder = with_mock();
    let read = |name| fs::read(folder.path(name)).unwrap();
    for (device, target) in [("70", "sm_70"), ("87", "sm_86"), ("121", "sm_120")] {
        let idle = run_example(&folder, Some(device));
        assert!(
            idle.code != 0 && idle.stderr.contains("the GPU gave [0.0, 0.25, 0.5, 0.75]"),
            "{}",
            idle.stderr
        );
        assert!(folder.read("module").contains(&format!(".target {target}\n")), "{device}");

        let [grid_x, grid_y, grid_z, x, y, z, shared_bytes] = words(&read("shape")).try_into().unwrap();
        let shape = Launch { grid: [grid_x, grid_y, grid_z], block: [x, y, z], shared_bytes };
        let (ending, after) = launch_on(
            "nvptx64",
            &read("module"),
            &folder.read("kernel"),
            shape,
            &read("before"),
            &read("weight"),
        );
        assert_eq!(ending, Ending::Finished);
        fs::write(folder.path("after"), after).unwrap();
        let run = run_example(&folder, Some(device));
        assert!(
            run.code == 0 && run.stdout.contains("Mock GPU and the CPU agree on 128 rows"),
            "{}",
            run.stderr
        );
        fs::remove_file(folder.path("after")).unwrap();
    }
}

#[test]
fn the_example_says_why_it_cannot_launch() {
    if !has_program("cc") {
        return;
    }
    let folder = with_mock();
    let none = run_example(&folder, None);
    assert!(none.code == 0 && none.stdout.contains(".entry blend"), "{}", none.stderr);
    assert!(none.stderr.starts_with("Found no NVIDIA GPU"), "{}", none.stderr);
    let old = run_example(&folder, Some("61"));
    assert!(old.code != 0 && old.stderr.contains("compute capability 6.1 is too old"), "{}", old.stderr);
}

#[test]
fn the_examples_kernel_rounds_once_on_every_gpu() {
    // The weight is 45. 45 * 45 + 45 is exact, and 47 * 45 + 47 would be 2164 if 2115 were rounded first.
    let (row, expected) = ([45.0f32, 47.0, 0.1, 2000.0], [2070.0, 2162.0, 4.597_656_3, f32::INFINITY]);
    let rows = row.map(f32::to_le_bytes).as_flattened().repeat(64);
    let shape = Launch { grid: [1; 3], block: [64, 1, 1], shared_bytes: 512 };
    for target in GPUS {
        let object = program::compile(&target.parse().unwrap()).unwrap();
        let (ending, memory) = launch_on(target, &object, "blend", shape, &rows, &0x51a0u16.to_le_bytes());
        assert_eq!(ending, Ending::Finished, "{target}");
        assert_eq!(words(&memory), expected.map(f32::to_bits).repeat(64), "{target}");
    }
}
