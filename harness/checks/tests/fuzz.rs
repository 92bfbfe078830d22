//! The fuzz targets' bodies, on a few inputs and without libFuzzer.

use std::fs;
use std::path::Path;

use eyot_checks::differential::setting;
use eyot_checks::fuzz;
use eyot_generator::Dice;
use eyot_harness::filetest::find_files;
use eyot_harness::testing::note;

#[test]
fn structured_targets_take_any_bytes() {
    if std::env::var_os("EYOT_TARGET").is_some() {
        return note("skipped the fuzz targets, since EYOT_TARGET may leave one with no subject");
    }
    let mut dice = Dice::seeded(0);
    for len in (0..1000).step_by(50) {
        let bytes: Vec<u8> = (0..len).map(|_| dice.below(256) as u8).collect();
        [fuzz::legalize, fuzz::native, fuzz::foreign, fuzz::kernels].iter().for_each(|target| target(&bytes));
    }
}

/// The filetests, each with a few of its words dropped, doubled or replaced by others of the same file.
#[test]
fn damaged_filetests_are_compiled_or_refused() {
    let mut paths = find_files(&[Path::new(env!("CARGO_MANIFEST_DIR")).join("../../filetests")]).unwrap();
    // Pinned output is mostly comments.
    paths.retain(|path| !path.to_string_lossy().contains("filetests/isa/"));
    let texts: Vec<String> = paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let mut dice = Dice::seeded(setting("EYOT_SEED", 0) as u64);
    for text in texts.iter().filter(|text| text.len() < 8000).cycle().take(setting("EYOT_CASES", 600)) {
        let mut words: Vec<&str> = text.split_inclusive([' ', '\n', '.', '(', ',']).collect();
        for _ in 0..=dice.below(2) {
            let (at, other) = (dice.below(words.len() as u32) as usize, dice.pick(&words));
            let like_it =
                words.iter().copied().filter(|word| word.bytes().next() == words[at].bytes().next());
            let like_it = dice.pick(&like_it.collect::<Vec<_>>());
            match dice.below(8) {
                0 => _ = words.remove(at),
                1 => words.insert(at, other),
                2 => words[at] = other,
                _ => words[at] = like_it,
            }
        }
        fuzz::text(words.concat().as_bytes());
    }
}
