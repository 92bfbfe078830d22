//! PTX whose threads work together: the manual's corner cases, and code that the simulator must refuse.

mod common;

use common::{Device, assert_only_wrong_stops, assert_stops, words};
use eyot_simulator::{Launch, Stop};

/// A whole warp and part of another.
const THREADS: u32 = 40;

/// Runs `body`, which starts on line 7, and returns each thread's `%r0`. `%mine` is the shared address of a word for
/// the thread. `%first` holds in thread 0, `%last` in thread 39, and `%odd` in every other thread.
fn run(body: &str) -> Result<Vec<u32>, Stop> {
    let text = format!(
        ".version 8.3 .target sm_90 .address_size 64
        .extern .shared .align 16 .b8 area[]; .extern .shared .align 4 .b8 alias[]; .global .u32 flag;
        .entry k(.param .u64 p) {{ .reg .pred %p, %first, %last, %odd; .reg .b32 %r<3>, %t, %mine; .reg .b64 %d<2>;
        mov.u32 %t, %tid.x; mov.u32 %mine, area; mad.lo.u32 %mine, %t, 4, %mine; mov.u32 %r0, 0;
        setp.eq.u32 %first, %t, 0; setp.eq.u32 %last, %t, 39;
        and.b32 %r1, %t, 1; setp.ne.u32 %odd, %r1, 0;
        {body};
        ld.param.u64 %d0, [p]; mad.wide.u32 %d0, %t, 4, %d0; st.u32 [%d0], %r0; }}"
    );
    let launch = Launch { grid: [1; 3], block: [THREADS, 1, 1], shared_bytes: 4 * THREADS };
    Device::from_ptx(&text)?.launch("k", launch, &[0; 4 * THREADS as usize]).map(|data| words(&data))
}

#[track_caller]
fn assert_gives(body: &str, expected: impl Fn(u32) -> u32) {
    assert_eq!(run(body), Ok((0..THREADS).map(expected).collect()));
}

#[test]
fn shared_addresses() {
    let fill = "st.shared.u32 [%mine], %t; barrier.sync 0";
    assert_gives(&format!("{fill}; ld.shared.u32 %r0, [alias+12]"), |_| 3);
    assert_gives(&format!("{fill}; ld.u32 %r0, [alias+12]"), |_| 3);
    assert_gives(&format!("{fill}; sub.u32 %r1, %mine, 4000; ld.shared.u32 %r0, [%r1+4000]"), |t| t);
    assert_gives(
        &format!(
            "{fill}; cvta.shared.u64 %d0, area; cvta.to.shared.u64 %d0, %d0; ld.shared.u32 %r0, [%d0+8]"
        ),
        |_| 2,
    );
    assert_gives("cvta.shared.u64 %d0, area; isspacep.global %p, %d0; selp.u32 %r0, 1, 2, %p", |_| 2);
    assert!(!run("ld.shared.u32 %r0, [%mine]").unwrap().contains(&0));
}

#[test]
fn shuffles_within_segments_of_eight() {
    assert_gives("shfl.sync.up.b32 %r0, %t, 3, 0x1800, -1", |t| if t % 8 < 3 { t } else { t - 3 });
    assert_gives("shfl.sync.down.b32 %r0, %t, 3, 0x181f, -1", |t| if t % 8 < 5 { t + 3 } else { t });
    assert_gives("shfl.sync.idx.b32 %r0, %t, 42, 0x181f, -1", |t| t / 8 * 8 + 2);
    assert_gives("shfl.sync.bfly.b32 %r1|%p, %t, 8, 0x181f, -1; selp.u32 %r0, %r1, 99, %p", |t| {
        if t & 8 == 0 { 99 } else { t - 8 }
    });
}

#[test]
fn collectives_meet_across_instructions() {
    let both = "@%odd shfl.sync.bfly.b32 %r0, %t, 1, 31, -1; @!%odd shfl.sync.bfly.b32 %r0, 7, 1, 31, -1";
    assert_gives(both, |t| if t % 2 == 0 { t + 1 } else { 7 });
    let halves = "selp.b32 %r1, 0xaaaaaaaa, 0x55555555, %odd; vote.sync.ballot.b32 %r0, !%first, %r1";
    assert_gives(halves, |t| [[0x5555_5554, 0xaaaa_aaaa], [0x55, 0xaa]][t as usize / 32][t as usize % 2]);
    assert_gives("@%odd exit; vote.sync.ballot.b32 %r0, !%odd, -1", |t| {
        [[0x5555_5555, 0], [0x55, 0]][t as usize / 32][t as usize % 2]
    });
}

#[test]
fn a_lane_that_takes_no_part_gives_junk() {
    for body in [
        "@!%odd shfl.sync.idx.b32 %r0, 0, 1, 31, 0x55555555",
        "@%odd exit; shfl.sync.idx.b32 %r0, 0, 1, 31, -1",
        "shfl.sync.idx.b32 %r0, 0, 8, 31, -1",
    ] {
        assert_ne!(run(body).unwrap()[32], 0, "{body}");
    }
}

#[test]
fn refusals_name_their_cause() {
    let cases = [
        (
            "ld.shared.u32 %r0, [%mine+<4/0>]",
            "4 bytes at offset 160 are outside the 160 bytes of shared memory at 7",
        ),
        ("ld.shared.u8 %r0, [area+<-1/0>]", "offset -1"),
        ("ld.shared.u32 %r0, [area+<2/4>]", "not aligned to 4 bytes"),
        ("ld.<global/shared>.u32 %r0, [area]", "outside `area` or its state space"),
        ("ld.<shared/global>.u32 %r0, [flag]", "outside `flag` or its state space"),
        ("cvta.shared.u64 %d0, area; ld<.global/>.u32 %r0, [%d0]", "unmapped"),
        ("mov.u64 %d0, area; ld</.shared>.u32 %r0, [%d0]", "unmapped"),
        ("<@!%last/> bar.sync 0", "thread 39 ends without reaching the barrier where thread 0 waits at 7"),
        ("<@%odd bar.sync 0; @!%odd/> bar.sync 0", "at another barrier"),
        ("bar.sync <1/0>", "unknown instruction `bar.sync 1`"),
        ("vote.sync.ballot.b32 %r0, %odd, <-2/-1>", "thread 0 is not in the mask 0xfffffffe"),
        (
            "@%odd shfl.sync.<up/idx>.b32 %r0, 0, 0, 0, -1; @!%odd shfl.sync.idx.b32 %r0, 0, 0, 0, -1",
            "deadlock",
        ),
        ("selp.b32 %r1, <3/-1>, -1, %first; vote.sync.ballot.b32 %r0, %odd, %r1", "deadlock: thread 1 waits"),
        (
            "<@%odd/> vote.sync.ballot.b32 %r0, %odd, -1; bar.sync 0",
            "never joins the mask 0xffffffff of thread",
        ),
    ];
    for (code, expected) in cases {
        assert_only_wrong_stops(run, code, expected);
    }
}

#[test]
fn a_race_names_the_byte_the_threads_and_the_lines() {
    assert_stops(
        run("@%first st.shared.u8 [area+6], 1;\n@%last ld.shared.u32 %r0, [area+4]"),
        "offset 6 of shared memory: thread 0 writes it at 7 (0x7), and thread 39 reads it at 8 (0x8)",
    );
}

#[test]
fn races() {
    let clear = "st.shared.u32 [%mine], 0; bar.sync 0";
    let cases = [
        "st.shared.u32 [<area/%mine>], 1",
        "st<.weak/.relaxed.cta>.shared.u32 [area], 1",
        "ld.shared.u32 %r0, [area]; </bar.sync 0;> @%last st.shared.u32 [area], 1",
        "@%first st.shared.u8 [area+1], 1; @%last st.shared.<u16/u8> [area], 1",
        "@%first st.shared.u32 [area], 0; </bar.sync 0;> red.shared.add.u32 [area], 1",
        "red.shared.add.u32 [area], 1; ld<.weak/.relaxed.cta>.shared.u32 %r0, [area]",
        // A shuffle orders no memory.
        "@%first st.shared.u32 [area], 1; <shfl.sync.idx.b32 %r0, 0, 0, 0, -1/bar.sync 0>; ld.shared.u32 %r0, [area]",
        // An atomic on a word leaves its other bytes to other threads.
        "@%first st.shared.u8 [area+<0/1>], 0; @%last red.shared.xor.b32 [area], 1",
        "ld.shared.u32 %r1, [area]; atom.shared.<exch.b32 %r0, [area]/cas.b32 %r0, [area], %r1>, %t",
        // Only what precedes the release is published.
        "@%first st.shared.u32 [area], 1; @%first st.release.sys.u32 [flag], 1; @%first st.shared.u32 [area+4], 1;
        poll: ld.acquire.sys.u32 %r1, [flag]; setp.eq.u32 %p, %r1, 0; @%p bra poll; ld.shared.u32 %r0, [area+<4/0>]",
        "@%first st.shared.u32 [area], 1; @%first st.release.sys.u32 [flag], 1;
        poll: ld.<weak/acquire.sys>.u32 %r1, [flag]; setp.eq.u32 %p, %r1, 0; @%p bra poll; ld.shared.u32 %r0, [area]",
        // The last thread to count itself follows all the others, however many reads they made.
        "mov.u32 %r2, 9; again: ld.shared.u32 %r0, [area]; sub.u32 %r2, %r2, 1; setp.ne.u32 %p, %r2, 0; @%p bra again;
        atom.add.u32 %r1, [flag], 1; setp.eq.u32 %p, %r1, <38/39>; @%p st.shared.u32 [area], 1",
    ];
    for code in cases {
        assert_only_wrong_stops(run, &format!("{clear}; {code}"), "race on the byte");
    }
}
