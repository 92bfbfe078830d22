//! Random kernels are valid CLIF with one right result, and shrinking keeps them so.

use cranelift_codegen::settings::{self, Flags};
use cranelift_codegen::verify_function;
use eyot_generator::Dice;
use eyot_generator::kernels::{Invalid, Kernel};

const MOST_WORK: u64 = 1 << 28;

fn text(kernel: &Kernel) -> String {
    kernel.functions().iter().map(ToString::to_string).collect()
}

fn assert_valid(kernel: &Kernel, name: &str) {
    for function in kernel.functions() {
        let verified = verify_function(&function, &Flags::new(settings::builder()));
        verified.unwrap_or_else(|errors| panic!("{name}: {errors}\n{function}"));
    }
    assert_eq!(kernel.evaluate(MOST_WORK).err(), None, "{name}\n{}", text(kernel));
}

fn seeded() -> impl Iterator<Item = Kernel> {
    (0..).map(|seed| Kernel::random(&mut Dice::seeded(seed)))
}

#[test]
fn any_dice_give_a_valid_kernel() {
    for (seed, kernel) in seeded().take(500).enumerate() {
        assert_valid(&kernel, &format!("seed {seed}"));
    }
    for byte in (0..=u8::MAX).step_by(5) {
        assert_valid(&Kernel::random(&mut Dice::fuzzed(&[byte; 500])), &format!("bytes of {byte}"));
    }
}

#[test]
fn the_oracle_refuses_launches_that_break_a_kernels_assumptions() {
    let refusals = |change: fn(&mut Kernel)| {
        seeded().take(100).filter_map(move |mut kernel| {
            change(&mut kernel);
            kernel.evaluate(MOST_WORK).err()
        })
    };
    assert!(refusals(|kernel| kernel.shared_bytes /= 2).any(|why| why == Invalid::OutOfBounds));
    assert!(refusals(|kernel| kernel.block = [3, 1, 1]).any(|why| why == Invalid::AbsentLane));
    assert!(refusals(|kernel| kernel.block = [3, 1, 1]).any(|why| why == Invalid::Undefined));
    // The threads of one block then take the cells of the next.
    let crowd = |kernel: &mut Kernel| {
        kernel.block[0] *= 2;
        kernel.shared_bytes *= 2;
        kernel.memory.resize(2 * kernel.memory.len(), 0);
    };
    assert!(refusals(crowd).any(|why| why == Invalid::Race));
}

#[test]
fn shrinking_leaves_little_but_what_is_asked_for() {
    let keeps =
        |kernel: &Kernel| text(kernel).contains("eyot_shuffle_xor") && kernel.evaluate(1 << 20).is_ok();
    let large = seeded().find(|kernel| keeps(kernel) && text(kernel).lines().count() > 500).unwrap();
    let small = large.shrink(keeps);
    assert_valid(&small, "the shrunk kernel");
    assert!(keeps(&small) && text(&small).lines().count() < 40, "{}", text(&small));
}
