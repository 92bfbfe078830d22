//! What the optimizer must preserve although no result shows it, and functions that would take it too long.

use std::fmt::Write;

use eyot_harness::execute::Runner;

use crate::{Folder, NATIVE};

/// A target for each engine that this machine runs without an emulator.
fn targets() -> impl Iterator<Item = &'static str> {
    let runs_here = |target: &&str| Runner::find(&target.parse().unwrap()) == Ok(Runner::Host);
    [NATIVE, "x86_64"].into_iter().filter(runs_here).chain(["pulley64"])
}

/// Only a path that never returns reads the first store. `READER` is replaced by the first instruction on that path.
const ENDLESS: &str = "
function %check(i64) {
block0(v0: i64):
    v1 = load.i32 v0
    trapnz v1, user1
    trap user2
}

function %serve(i32) {
    gv0 = symbol %state
    fn0 = colocated %check(i64)
block0(v0: i32):
    v1 = symbol_value.i64 gv0
    store v0, v1
    brif v0, block1, block3
block1:
    READER
    jump block2
block2:
    call fn0(v1)
    jump block2
block3:
    v2 = iconst.i32 7
    store v2, v1
    return
}
; print: %serve(1)";

#[test]
fn a_path_with_no_exit_sees_the_stores_before_it() {
    for reader in ["call fn0(v1)", "fence", "v9 = atomic_load.i32 v1", "store v0, v1+8"] {
        let folder = Folder::with(&[("a.clif", &ENDLESS.replace("READER", reader))]);
        for target in targets() {
            let output = folder.eyot(&["run", "a.clif", "--target", target]);
            assert!(
                output.stderr.contains("trapped with `user1`"),
                "{reader} on {target}: {}",
                output.stderr
            );
        }
    }
}

/// A chain of diamonds, each of which stores to a word in its own alias region. The function returns the argument plus
/// the sum of the words.
fn regions(count: usize) -> String {
    let mut text = format!("function %f(i32) -> i32 {{\nss0 = explicit_slot {}, align = 4\n", 4 * count);
    (0..count).for_each(|n| writeln!(text, "region{n} = {n} \"r{n}\"").unwrap());
    text += "block0(v0: i32):\nv1 = stack_addr.i64 ss0\njump block1(v0)\n";
    for n in 0..count {
        let (test, arm, join, at, v) = (3 * n + 1, 3 * n + 2, 3 * n + 3, 4 * n, 10 * n + 10);
        let [twice, loaded, sum] = [v + 1, v + 2, v + 3];
        write!(
            text,
            "block{test}(v{v}: i32):\nstore region{n} v0, v1+{at}\nbrif v0, block{arm}, block{join}\n\
             block{arm}:\nv{twice} = iadd v0, v0\nstore region{n} v{twice}, v1+{at}\njump block{join}\n\
             block{join}:\nv{loaded} = load.i32 region{n} v1+{at}\nv{sum} = iadd v{v}, v{loaded}\n\
             jump block{}(v{sum})\n",
            join + 1
        )
        .unwrap();
    }
    text + &format!("block{}(v2: i32):\nreturn v2\n}}\n; run: %f(3) == {}\n", 3 * count + 1, 3 + 6 * count)
}

#[test]
fn the_optimizer_sees_stores_to_few_regions() {
    let folder = Folder::with(&[("a.clif", &regions(100))]);
    for target in targets() {
        assert_eq!(folder.quietly("eyot", &["run", "a.clif", "--target", target]), "1 passed, 0 failed\n");
    }
    let clif = folder.quietly("eyot", &["compile", "a.clif", "--target", "x86_64", "--emit", "clif"]);
    let named = clif.lines().filter(|line| line.contains("store") && line.contains("region"));
    assert_eq!(named.count(), 2 * 32);
}

/// `depth` nested loops of one iteration each. The function returns the depth.
fn nest(depth: usize) -> String {
    let mut text =
        "function %f(i32) -> i32 {\nblock0(v0: i32):\nv1 = iconst.i32 1\njump block1(v0)\n".to_owned();
    for n in 1..=2 * depth {
        let (old, new, next) = (10 * n, 10 * n + 1, n + 1);
        text += &match n <= depth {
            true => format!("block{n}(v{old}: i32):\nv{new} = iadd v{old}, v1\njump block{next}(v{new})\n"),
            false => {
                let head = 2 * depth + 1 - n;
                format!("block{n}(v{old}: i32):\nbrif v0, block{head}(v{old}), block{next}(v{old})\n")
            }
        };
    }
    text + &format!("block{}(v2: i32):\nreturn v2\n}}\n; run: %f(0) == {depth}\n", 2 * depth + 1)
}

#[test]
fn loops_nest_to_any_depth_or_to_a_named_limit() {
    let folder = Folder::with(&[("deep.clif", &nest(200)), ("deeper.clif", &nest(201))]);
    for (file, target) in
        [("deep.clif", "pulley64"), ("deeper.clif", "pulley64 opt_level=none"), ("deeper.clif", "nvptx64")]
    {
        assert_eq!(
            folder.eyot(&["run", file, "--target", target]).stdout,
            "1 passed, 0 failed\n",
            "{target}"
        );
    }
    let output = folder.eyot(&["compile", "deeper.clif", "--target", "pulley64"]);
    assert!(output.stderr.contains("loops nest more than 200 deep"), "{}", output.stderr);
}

/// The results of `count` calls are all live through a loop with another call, and are then added up.
fn crowd(count: usize) -> String {
    let mut text = "function %same(i32) -> i32 {\nblock0(v0: i32):\nreturn v0\n}\n\
                    function %f(i32) -> i32 {\nfn0 = colocated %same(i32) -> i32\nblock0(v0: i32):\n"
        .to_owned();
    let [constant, result, sum] = [1, 2, 3].map(|kind| move |n| 10_000 * kind + n);
    for n in 1..=count {
        writeln!(text, "v{} = iconst.i32 {n}\nv{} = call fn0(v{})", constant(n), result(n), constant(n))
            .unwrap();
    }
    write!(
        text,
        "jump block1(v0)\nblock1(v1: i32):\nv2 = isub v1, v{}\nv{} = call fn0(v2)\nbrif v2, block1(v2), block2\nblock2:\n",
        result(1),
        sum(0)
    )
    .unwrap();
    (1..=count).for_each(|n| writeln!(text, "v{} = iadd v{}, v{}", sum(n), sum(n - 1), result(n)).unwrap());
    text + &format!("return v{}\n}}\n; run: %f(3) == {}\n", sum(count), count * (count + 1) / 2)
}

#[test]
fn more_values_may_be_live_than_the_allocator_tracks() {
    let folder = Folder::with(&[("a.clif", &crowd(300))]);
    for target in targets().map(|target| format!("{target} regalloc_checker")) {
        assert_eq!(folder.quietly("eyot", &["run", "a.clif", "--target", &target]), "1 passed, 0 failed\n");
    }
}
